"""Loads of one fast statement share a transaction, and each gets the same reply as alone.

A statement's batches grow only while they finish in under 4 ms. The node's clock is slowed so that
this is 100 ms of real time, which a busy machine or a sanitizer build still achieves.
"""

import itertools
import time

import pytest

from harness import LONG_TIMEOUT_OPTIONS, slow_clock, wait_until, wire

pytestmark = pytest.mark.concurrency

SCHEMA = """
    CREATE TABLE parts (id int PRIMARY KEY, size int NOT NULL DEFAULT 1);
    INSERT INTO parts SELECT generate_series(1, 100);
    UPDATE parts SET size = CASE id WHEN 98 THEN 0 ELSE 50000 END WHERE id IN (98, 99);
    CREATE TABLE bins (id int PRIMARY KEY);
    INSERT INTO bins VALUES (1);
"""
PREFIXES = """
    [prefix part]
    table = parts
    key = id
    max_entry_size = 10kB

    [prefix bin]
    table = bins
    key = id
"""
FAILING, OVERSIZED = 98, 99
SLOW_BATCH_SECONDS = 0.1 * slow_clock.SLOWDOWN
ALIAS_NUMBERS = itertools.count()
READ = "SELECT id AS c{}, 100 / size, repeat('x', size) FROM parts WHERE id = {{}}"
TERMINATE_LOADS = (
    "SELECT pg_terminate_backend(pid, 60000) FROM pg_stat_activity"
    " WHERE datname = current_database() AND application_name = 'seawall load'"
)
LOAD_QUERY_STARTS = (
    "SELECT query_start FROM pg_stat_activity"
    " WHERE datname = current_database() AND application_name = 'seawall load'"
)


def build_simple_read(sql, key):
    return [wire.query(sql.format(key))]


def build_extended_read(sql, key):
    return [*wire.extended(sql.format("$1"), key), wire.SYNC]


@pytest.fixture(scope="module")
def slow_clock_library(tmp_path_factory):
    return slow_clock.build_library(tmp_path_factory.mktemp("clock"))


@pytest.fixture
def node(db, seawall, slow_clock_library, monkeypatch):
    db.sql(SCHEMA)
    monkeypatch.setenv("LD_PRELOAD", str(slow_clock_library))
    return seawall(PREFIXES, redis=None, load_connections=1, **LONG_TIMEOUT_OPTIONS)


def load_queued(node, clients, requests, while_blocked=lambda: None):
    """Queues the loads behind another. Returns the first batch's size, replies and SELECT count."""
    db = node.database
    with node.wire() as blocker, db.lock_table("parts"):
        with db.lock_table("bins"):
            blocker.send(wire.query(f"SELECT id AS c{next(ALIAS_NUMBERS)} FROM bins WHERE id = 1"))
            wait_until(lambda: db.count_blocked_queries("bins"))
            for queued, (client, request) in enumerate(zip(clients, requests), 1):
                client.send(*request)
                node.wait_for_metric("seawall_loads_queued", queued)
        assert blocker.read_until().rows
        wait_until(lambda: db.count_blocked_queries("parts"))
        before = db.count_selects("parts")
        if (batch_size := len(requests) - node.get_metric("seawall_loads_queued")) == len(requests):
            while_blocked()
    return (
        batch_size,
        [client.read_until() for client in clients],
        db.count_selects("parts") - before,
    )


def load_together(node, build_read, keys, while_blocked=lambda: None, clients=None):
    """Reads the keys in one batch. Returns the statement, the replies and the SELECT count."""
    clients = clients or [node.wire() for _ in keys]

    def try_batch():
        # A long stall or a hash collision resets a statement's score, so each try has a new one.
        sql = READ.format(next(ALIAS_NUMBERS))
        for key, client in zip(range(10, 70), itertools.cycle(clients)):
            assert client.exchange(*build_read(sql, key)).rows
        batch_size, replies, reads = load_queued(
            node, clients, [build_read(sql, k) for k in keys], while_blocked
        )
        return batch_size == len(keys) and (sql, replies, reads)

    return wait_until(try_batch, "a batch")


def read_directly(db, build_read, sql, keys):
    client = db.wire()
    return [client.exchange(*build_read(sql, key)) for key in keys]


def assert_cached(node, build_read, sql, keys):
    before, client = node.database.count_selects("parts"), node.wire()
    assert all(client.exchange(*build_read(sql, key)).rows for key in keys)
    assert node.database.count_selects("parts") == before


@pytest.mark.parametrize("build_read", [build_simple_read, build_extended_read])
def test_each_load_of_a_batch_runs_once_and_fills_its_own_entry(db, node, build_read):
    keys = [1, 2, 3, 4]

    sql, replies, reads = load_together(node, build_read, keys)

    assert (replies, reads) == (read_directly(db, build_read, sql, keys), 4)
    assert_cached(node, build_read, sql, keys)


@pytest.mark.parametrize(
    "build_read, keys",
    [
        (build_simple_read, [FAILING, 1, 2, 3]),
        (build_extended_read, [1, FAILING, 2, 3]),
        (build_extended_read, [1, 2, 3, FAILING]),
        (build_simple_read, [1, OVERSIZED, 2, 3]),
    ],
)
def test_a_load_that_must_be_relayed_does_not_affect_the_others(db, node, build_read, keys):
    sql, replies, _ = load_together(node, build_read, keys)

    assert replies == read_directly(db, build_read, sql, keys)
    assert_cached(node, build_read, sql, [1, 2, 3])


def test_a_load_that_a_failed_batch_skips_is_counted_once(db, node):
    def get_counts():
        names = ["loads_total", "load_duration_seconds_count"]
        return [node.get_metric(f"seawall_{name}", prefix="part") for name in names]

    load_together(node, build_simple_read, [FAILING, 1, 2, 3])

    # pg_stat_statements counts only the queries that succeeded.
    expected = db.count_selects("parts") + node.get_metric("seawall_failed_loads_total")
    assert get_counts() == [expected, expected]


def test_a_batch_continues_for_the_clients_that_did_not_cancel(db, node):
    keys = [1, 2, 3, 4]
    clients = [node.wire() for _ in keys]

    def cancel_first_client():
        query_starts = db.sql(LOAD_QUERY_STARTS)
        clients[0].cancel()
        db.sql("SELECT pg_sleep(0.3)")
        assert db.sql(LOAD_QUERY_STARTS) == query_starts

    sql, replies, reads = load_together(node, build_simple_read, keys, cancel_first_client, clients)

    assert replies[0].sqlstate == "57014"
    assert (replies[1:], reads) == (read_directly(db, build_simple_read, sql, keys[1:]), 4)


def test_a_batch_is_cancelled_when_all_its_clients_cancel(db, node):
    keys = [1, 2, 3, 4]
    clients = [node.wire() for _ in keys]

    def cancel_all_clients():
        for client in clients:
            client.cancel()
        wait_until(lambda: not db.count_blocked_queries("parts"), "the batch to end", 15)

    sql, replies, reads = load_together(
        node, build_extended_read, keys, cancel_all_clients, clients
    )

    assert ({reply.sqlstate for reply in replies}, reads) == ({"57014"}, 0)
    assert [clients[0].exchange(*build_extended_read(sql, 1))] == read_directly(
        db, build_extended_read, sql, [1]
    )


def test_a_batch_that_loses_its_connection_is_loaded_again(db, node):
    keys = [1, 2, 3, 4]

    sql, replies, reads = load_together(
        node, build_extended_read, keys, lambda: db.sql(TERMINATE_LOADS)
    )

    assert (replies, reads) == (read_directly(db, build_extended_read, sql, keys), 4)
    assert node.get_metric("seawall_relayed_total") == 0


def test_a_statement_that_has_failed_loads_alone(db, node):
    sql, _, _ = load_together(node, build_simple_read, [FAILING, 1, 2, 3])
    requests = [build_simple_read(sql, key) for key in (5, 6, 7, 8)]

    assert load_queued(node, [node.wire() for _ in requests], requests)[0] == 1


def test_a_statement_that_has_been_slow_loads_alone(db, node):
    sql, _, _ = load_together(
        node, build_simple_read, [1, 2, 3, 4], lambda: time.sleep(SLOW_BATCH_SECONDS)
    )
    requests = [build_simple_read(sql, key) for key in (5, 6, 7, 8)]

    batch_size, _, reads = load_queued(node, [node.wire() for _ in requests], requests)

    assert (batch_size, reads) == (1, 4)
