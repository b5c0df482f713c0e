"""A commit is acknowledged even if an overdue WAL barrier recovers during its wait."""

import concurrent.futures
import threading
import time

import pytest

from harness import LONG_TIMEOUT_OPTIONS, suspend_processes
from sample_schema import select_product

pytestmark = pytest.mark.concurrency

WRITER_COUNT = 4
REPLY_TIMEOUT = 10
# In seconds. A barrier is overdue after 50 ms.
STALL_DURATIONS = [milliseconds / 1000 for milliseconds in range(50, 80, 3)]
RECOVERY_DURATION = 0.1


def repeat_statement(client, sql, stop):
    """Returns the number of replies."""
    client.socket.settimeout(REPLY_TIMEOUT)
    reply_count = 0
    while not stop.wait(0.001):
        client.run(sql)
        reply_count += 1
    return reply_count


def test_commits_that_need_both_barriers_are_acknowledged(db, sample_node):
    db.sql(
        """
        CREATE TABLE events (n int);
        CREATE FUNCTION record() RETURNS void LANGUAGE plpgsql
            AS 'BEGIN INSERT INTO events VALUES (1); END';
        """
    )
    node = sample_node(**LONG_TIMEOUT_OPTIONS)
    stop_reader, stop_writers = threading.Event(), threading.Event()

    with concurrent.futures.ThreadPoolExecutor(WRITER_COUNT + 1) as executor:
        try:
            # A commit waits for barriers only while some client reads from cache.
            reader = executor.submit(repeat_statement, node.wire(), select_product(), stop_reader)
            writers = [
                executor.submit(repeat_statement, node.wire(), "SELECT record()", stop_writers)
                for _ in range(WRITER_COUNT)
            ]
            for duration in STALL_DURATIONS:
                with suspend_processes(*db.list_wal_sender_pids()):
                    time.sleep(duration)
                time.sleep(RECOVERY_DURATION)
            stop_writers.set()
            reply_count = sum(writer.result() for writer in writers)
        finally:
            stop_writers.set()
            stop_reader.set()

    assert reader.result() > 0
    assert db.fetch_value("SELECT count(*) FROM events") == reply_count > 0
