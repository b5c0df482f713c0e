"""Cancels and timeouts stop their own client's statement, relayed or waiting for a shared load."""

import concurrent.futures

import pytest

from harness import LONG_TIMEOUT_OPTIONS, wait_until, wire
from harness.wire import SYNC, extended
from sample_schema import LOOKUP, select_product

pytestmark = pytest.mark.concurrency

CANCELED = "57014"


@pytest.fixture
def node(sample_node):
    return sample_node(**LONG_TIMEOUT_OPTIONS, workers=2)


def connect_client(node, *statements):
    client = node.wire()
    client.run(*statements, select_product(1))
    client.exchange(*extended(LOOKUP, 1), SYNC)
    return client


def send_blocked_read(node, client, *messages):
    """Sends a read of a locked table, and returns once it waits."""
    client.send(*messages)
    wait_until(node.has_read_all_input)
    wait_until(lambda: node.database.count_blocked_queries("products"))


def test_a_relayed_query_is_cancelled(db, node):
    client = connect_client(node)

    with db.lock_table("products"):
        send_blocked_read(node, client, wire.query("UPDATE products SET name = 'changed'"))
        client.cancel()
        assert client.read_until().sqlstate == CANCELED

    assert client.run(select_product(42, "name")).rows == [(b"product 42",)]


@pytest.mark.parametrize("cancelled_index", [0, 1], ids=["the first", "a later one"])
@pytest.mark.parametrize(
    "read",
    [[wire.query(select_product())], [*extended(LOOKUP, 42), SYNC]],
    ids=["simple", "extended"],
)
def test_cancelling_one_waiter_leaves_the_load_to_the_others(db, node, cancelled_index, read):
    clients = [connect_client(node) for _ in range(3)]
    before = db.count_selects("products")

    with db.lock_table("products"):
        for client in clients:
            send_blocked_read(node, client, *read)
        cancelled = clients.pop(cancelled_index)
        cancelled.cancel()
        reply = cancelled.read_until()
        assert (reply.sqlstate, reply.status) == (CANCELED, "I")

    assert [client.read_until().rows[0][0] for client in clients] == [b"42", b"42"]
    assert cancelled.exchange(*read).rows[0][0] == b"42"
    assert db.count_selects("products") == before + 1


def test_a_waiter_that_disconnects_leaves_the_load_to_the_others(db, node):
    first, second = connect_client(node), connect_client(node)
    before = db.count_selects("products")

    with db.lock_table("products"):
        send_blocked_read(node, first, wire.query(select_product()))
        send_blocked_read(node, second, wire.query(select_product()))
        first.close()

    assert second.read_until().rows[0][0] == b"42"
    assert db.count_selects("products") == before + 1


def test_a_cancelled_waiter_fails_its_deferred_transaction(db, node):
    client = connect_client(node)
    client.run("BEGIN")

    with db.lock_table("products"):
        send_blocked_read(node, client, wire.query(select_product()))
        client.cancel()
        reply = client.read_until()

    assert (reply.sqlstate, reply.status) == (CANCELED, "E")
    assert client.query(select_product(1)).sqlstate == "25P02"
    assert client.query("COMMIT").tags == ["ROLLBACK"]


@pytest.mark.parametrize(
    "setting, sqlstate", [("statement_timeout", CANCELED), ("lock_timeout", "55P03")]
)
def test_each_waiter_keeps_its_own_timeout(db, node, setting, sqlstate):
    timed_client, untimed_client = connect_client(node), connect_client(node)
    timed_client.run(f"SET {setting} = '300ms'")

    with db.lock_table("products"):
        send_blocked_read(node, untimed_client, wire.query(select_product()))
        assert timed_client.query(select_product()).sqlstate == sqlstate
        assert untimed_client.is_silent()

    assert untimed_client.read_until().rows[0][0] == b"42"


def test_a_cancel_with_a_wrong_key_or_at_an_idle_time_does_nothing(db, node):
    client = connect_client(node)
    client.cancel()
    client.run("SELECT 1")
    client.cancel_key = client.cancel_key[:-1] + bytes([client.cancel_key[-1] ^ 1])

    with db.lock_table("products"):
        send_blocked_read(node, client, wire.query(select_product()))
        client.cancel()

    assert client.read_until().rows[0][0] == b"42"


def test_the_cancel_of_a_waiter_does_not_affect_its_next_statement(shared_node):
    client, db = shared_node.wire(), shared_node.database
    client.run(select_product())

    with db.lock_table("products"), concurrent.futures.ThreadPoolExecutor(1) as threads:
        for _ in range(10):
            client.send(wire.query(select_product(63)))
            wait_until(
                lambda: shared_node.has_read_all_input() and db.count_blocked_queries("products")
            )
            cancelling = threads.submit(client.cancel)
            assert client.read_until("Z").sqlstate == "57014"
            assert client.query("SELECT pg_sleep(0.03)").error is None
            cancelling.result()
