"""A commit acknowledgement waits for barriers at most once, and the commit is then visible."""

import contextlib

import pytest

from harness import LONG_TIMEOUT_OPTIONS, repeat_in_background
from sample_schema import rename_product, select_product

pytestmark = pytest.mark.concurrency

REPLY_TIMEOUT = 10


def keep_cache_in_use(node):
    """A commit waits for a barrier only while some client reads from cache."""
    reader = node.wire()
    reader.run(select_product(1))
    return repeat_in_background(lambda: reader.run(select_product(1)))


def test_replies_that_need_different_barriers_are_all_released(sample_node):
    node = sample_node(**LONG_TIMEOUT_OPTIONS)
    writer, reader = node.wire(), node.wire()
    writer.socket.settimeout(REPLY_TIMEOUT)
    writer.run("LISTEN changes")

    with keep_cache_in_use(node):
        for index in range(10):
            reader.run(select_product(42, "name"))
            # The COMMIT tag needs the WAL barrier, and the notification the catalog barrier too.
            reply = writer.run(f"BEGIN; {rename_product(42, index)}; NOTIFY changes; COMMIT")

            assert reply.kinds.count("A") == 1
            assert reader.run(select_product(42, "name")).rows == [(str(index).encode(),)]


def test_commits_are_acknowledged_while_bulk_inserts_delay_the_wal_barrier(db, sample_node):
    db.sql(
        """
        CREATE TABLE events (n int);
        CREATE FUNCTION record() RETURNS void LANGUAGE plpgsql
            AS 'BEGIN INSERT INTO events VALUES (1); END';
        """
    )
    node = sample_node(**LONG_TIMEOUT_OPTIONS)

    def record_in_background():
        client = node.wire()
        client.socket.settimeout(REPLY_TIMEOUT)
        return repeat_in_background(lambda: replies.append(client.run("SELECT record()")))

    replies = []
    with keep_cache_in_use(node), contextlib.ExitStack() as writers:
        for _ in range(4):
            writers.enter_context(record_in_background())
        for _ in range(4):
            db.sql("INSERT INTO events SELECT 0 FROM generate_series(1, 100000)")

    assert db.fetch_value("SELECT count(*) FROM events WHERE n = 1") == len(replies) > 0
