"""A load is cancelled in PostgreSQL when its last waiter is cancelled or times out."""

import pathlib

import pytest

from harness import LONG_TIMEOUT_OPTIONS, suspend_processes, wait_until, wire
from harness.wire import SYNC, extended
from sample_schema import LOOKUP, select_product

pytestmark = pytest.mark.concurrency

QUERY_CANCELED = "57014"
# Less than the 30 s after which a load that has no waiter is ended in any case.
CANCEL_TIMEOUT = 15
CATEGORY_PREFIX = "[prefix category]\ntable = categories\nkey = id"
CATEGORY_LOOKUP = "SELECT * FROM categories WHERE id = 1"
BLOCKED_LOADS = """
    SELECT pid, query_start FROM pg_stat_activity
    WHERE datname = current_database() AND application_name = 'seawall load'
      AND wait_event_type = 'Lock'
"""


@pytest.fixture
def start_node(sample_node):
    return lambda *policy, **options: sample_node(
        *policy, CATEGORY_PREFIX, **LONG_TIMEOUT_OPTIONS, **options
    )


def connect_client(node, *statements):
    client = node.wire()
    client.run(select_product(1), *statements)
    return client


def connect_client_with_timeout(node, *statements):
    """Repeats the first read, which can itself exceed a short timeout on a busy machine."""
    client = node.wire()
    for sql in (*statements, select_product(1)):
        wait_until(lambda: client.query(sql).error is None, sql)
    return client


def get_blocked_loads(db):
    return set(db.sql(BLOCKED_LOADS))


def start_blocked_load(db, client, sql=select_product()):
    """Returns the (pid, query_start) of the load, which identifies one execution."""
    earlier_loads = get_blocked_loads(db)
    client.send(wire.query(sql))
    wait_until(lambda: get_blocked_loads(db) - earlier_loads)
    # pg_stat_activity reads query_start before wait_event_type, so the first result can have the
    # start time of the backend's previous statement.
    (load,) = get_blocked_loads(db) - earlier_loads
    return load


def cancel_statement(client):
    client.cancel()
    assert client.read_until().sqlstate == QUERY_CANCELED


def wait_until_cancelled(db, load):
    wait_until(lambda: load not in get_blocked_loads(db), "the load to end", CANCEL_TIMEOUT)


def cancel_other_load(db, client, sql=select_product(99)):
    """A barrier: once this load has been cancelled, the node has handled every earlier abort."""
    load = start_blocked_load(db, client, sql)
    cancel_statement(client)
    wait_until_cancelled(db, load)


def has_pending_connection(port):
    """Whether the accept queue of the listening socket on `port` is not empty."""
    rows = [line.split() for line in pathlib.Path("/proc/net/tcp").read_text().splitlines()]
    return any(
        row[1].endswith(f":{port:04X}") and row[3] == "0A" and not row[4].endswith(":00000000")
        for row in rows
    )


def test_a_cancel_request_ends_the_load_and_releases_its_lock(db, redis, start_node):
    node = start_node(load_connections=1)
    client = connect_client(node)
    reads_before = db.count_selects("products")

    with db.lock_table("products"):
        pid, _ = load = start_blocked_load(db, client)
        assert redis.list_locks()
        cancel_statement(client)
        wait_until_cancelled(db, load)
        wait_until(lambda: not redis.list_locks())
        assert start_blocked_load(db, client)[0] == pid

    assert client.read_until().rows[0][0] == b"42"
    assert db.count_selects("products") == reads_before + 1
    assert node.get_metric("seawall_failed_loads_total") == 0


@pytest.mark.parametrize(
    "setting, sqlstate", [("statement_timeout", QUERY_CANCELED), ("lock_timeout", "55P03")]
)
def test_a_timeout_ends_the_load(db, start_node, setting, sqlstate):
    client = connect_client(start_node(), f"SET {setting} = '500ms'")

    with db.lock_table("products"):
        assert client.query(select_product()).sqlstate == sqlstate
        wait_until(
            lambda: not db.count_blocked_queries("products"), "the load to end", CANCEL_TIMEOUT
        )


def test_the_prefetches_of_a_cancelled_pipeline_end_too(db, start_node):
    node = start_node(redis=None)
    client = node.wire()
    client.exchange(wire.parse(LOOKUP), SYNC)

    with db.lock_table("products"):
        client.send(*(part for key in range(1, 31) for part in extended(LOOKUP, key)), SYNC)
        wait_until(
            lambda: db.count_blocked_queries("products") > 1
            and node.get_metric("seawall_loads_queued")
        )
        cancel_statement(client)
        wait_until(lambda: not node.get_metric("seawall_loads_running"), timeout=CANCEL_TIMEOUT)
        assert db.count_blocked_queries("products") == 0

    assert db.count_selects("products") == 0


def test_a_queued_load_is_dropped(db, redis, start_node):
    node = start_node(load_connections=1)
    first, second = connect_client(node), connect_client(node)
    reads_before = db.count_selects("products")

    with db.lock_table("products"):
        start_blocked_load(db, first)
        second.send(wire.query(select_product(43)))
        node.wait_for_metric("seawall_loads_queued", 1)
        cancel_statement(second)
        node.wait_for_metric("seawall_loads_queued", 0)
        wait_until(lambda: not redis.list_locks("product:43"))

    assert first.read_until().rows[0][0] == b"42"
    assert db.count_selects("products") == reads_before + 1


@pytest.mark.parametrize("is_remote", [False, True], ids=["same node", "other node"])
@pytest.mark.parametrize("cancels_too", [False, True], ids=["stays", "cancels too"])
def test_a_load_runs_while_it_has_another_waiter(db, redis, start_node, is_remote, cancels_too):
    node = start_node()
    first = connect_client(node)
    second = connect_client(start_node(setup=False) if is_remote else node)
    reads_before = db.count_selects("products")

    with db.lock_table("products"):
        load = start_blocked_load(db, first)
        second.send(wire.query(select_product()))
        if is_remote:
            wait_until(lambda: redis.client.keys("*:product:42:*:#waiters"))
        else:
            node.wait_for_metric("seawall_merged_waiters_total", 1)
        cancel_statement(first)
        cancel_other_load(db, first)
        assert get_blocked_loads(db) == {load}
        if cancels_too:
            cancel_statement(second)
            wait_until_cancelled(db, load)

    assert cancels_too or second.read_until().rows[0][0] == b"42"
    assert db.count_selects("products") == reads_before + (0 if cancels_too else 1)


def test_a_load_fills_the_cache_after_its_client_disconnects(db, start_node):
    node = start_node()
    first, second = connect_client(node), connect_client(node)
    reads_before = db.count_selects("products")

    with db.lock_table("products"):
        load = start_blocked_load(db, first)
        first.close()
        cancel_other_load(db, second)
        assert get_blocked_loads(db) == {load}

    assert second.run(select_product()).rows[0][0] == b"42"
    assert db.count_selects("products") == reads_before + 1


def test_a_load_past_load_deadline_survives_a_later_cancel_request(db, start_node):
    node = start_node("load_deadline = 1s")
    client = connect_client_with_timeout(node)

    def join_load_and_cancel():
        """Returns False if load_deadline ended the read before the cancel request did."""
        merged_count = node.get_metric("seawall_merged_waiters_total")
        client.send(wire.query(select_product()))
        node.wait_for_metric("seawall_merged_waiters_total", merged_count + 1)
        client.cancel()
        sqlstate = client.read_until().sqlstate
        assert sqlstate in (QUERY_CANCELED, "53000")
        return sqlstate == QUERY_CANCELED

    with db.lock_table("products"), db.lock_table("categories"):
        load = start_blocked_load(db, client)
        assert client.read_until().sqlstate == "53000"
        wait_until(join_load_and_cancel, "a cancel request within load_deadline", CANCEL_TIMEOUT)
        # The prefix `category` has no load_deadline.
        cancel_other_load(db, client, CATEGORY_LOOKUP)
        assert get_blocked_loads(db) == {load}


def test_cancelled_loads_do_not_open_the_breaker(db, start_node):
    node = start_node("breaker = 1/1m", "slow_load = 1h", "breaker_pause = 1h")
    client = connect_client(node)

    with db.lock_table("products"):
        cancel_other_load(db, client)
        node.wait_for_metric("seawall_loads_running", 0)

    assert client.run(select_product()).rows[0][0] == b"42"


def test_a_delayed_cancel_request_does_not_hit_the_next_load(db, start_node):
    node = start_node(load_connections=1, redis=None)
    second = connect_client(node)
    first = connect_client_with_timeout(node, "SET statement_timeout = '500ms'")

    with db.lock_table("categories"), db.lock_table("products") as products_lock:
        # A stopped postmaster leaves the cancel request in its accept queue.
        with suspend_processes(db.server.pid):
            assert first.query(select_product()).sqlstate == QUERY_CANCELED
            wait_until(lambda: has_pending_connection(db.port), timeout=CANCEL_TIMEOUT)
            products_lock.rollback()
            node.wait_for_metric("seawall_loads_running", 0)
            second.send(wire.query(CATEGORY_LOOKUP))
            wait_until(
                lambda: node.get_metric("seawall_loads_queued")
                or db.count_blocked_queries("categories")
            )
            assert db.count_blocked_queries("categories") == 0
        wait_until(lambda: db.count_blocked_queries("categories"))

    assert second.read_until().rows == [(b"1", b"category 1")]
    assert node.get_metric("seawall_failed_loads_total") == 0
