"""A cancellation that hits a statement that Seawall injects fails at most one client statement."""

import concurrent.futures
import contextlib
import itertools
import socket
import socketserver
import struct
import threading
import time

import pytest

from harness import LONG_TIMEOUT_OPTIONS, wait_until, wire
from harness.differential_client import frame_requests
from harness.wire import FLUSH, SYNC, extended
from sample_schema import LOOKUP, rename_product, select_product

pytestmark = pytest.mark.concurrency

QUERY_CANCELED = "57014"
FAULT_PORTAL = "injected fault"
TIMEOUT_ERROR = wire.message(
    "E", b"SERROR\0VERROR\0C57014\0Mcanceling statement due to statement timeout\0\0"
)


def read_message(stream, header_size=5):
    header = stream.read(header_size)
    if len(header) < header_size:
        return b""
    return header + stream.read(struct.unpack("!i", header[-4:])[0] - 4)


class FaultConnection(socketserver.StreamRequestHandler):
    disable_nagle_algorithm = True

    def handle(self):
        with contextlib.suppress(OSError), socket.create_connection(self.server.target) as backend:
            backend.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            startup = read_message(self.rfile, 4)
            backend.sendall(startup)
            threading.Thread(target=self.forward_replies, args=(backend,), daemon=True).start()
            is_client = b"user\0app\0" in startup
            while message := read_message(self.rfile):
                is_faulty = is_client and message[:1] in b"PBDECH" and self.server.count_message()
                backend.sendall(wire.execute(FAULT_PORTAL) if is_faulty else message)
            backend.shutdown(socket.SHUT_RDWR)

    def forward_replies(self, backend):
        with contextlib.suppress(OSError), backend.makefile("rb") as replies:
            while message := read_message(replies):
                is_fault = message[:1] == b"E" and FAULT_PORTAL.encode() in message
                self.connection.sendall(TIMEOUT_ERROR if is_fault else message)
            self.connection.shutdown(socket.SHUT_RDWR)


class FaultProxy(socketserver.ThreadingTCPServer):
    """Stands between Seawall and PostgreSQL, and makes one message fail with 57014.

    The message is replaced by one that fails, so the backend really aborts and skips to a Sync.
    """

    daemon_threads = True

    def __init__(self, database):
        super().__init__(("127.0.0.1", 0), FaultConnection)
        self.target = (database.host, database.port)
        self.messages_until_fault = -1

    def count_message(self):
        self.messages_until_fault -= 1
        return self.messages_until_fault == -1


@pytest.fixture
def fault_proxy(db):
    with FaultProxy(db) as proxy:
        threading.Thread(target=proxy.serve_forever, args=(0.02,), daemon=True).start()
        yield proxy
        proxy.shutdown()


@pytest.fixture
def node(db, fault_proxy, sample_node):
    port = fault_proxy.server_address[1]
    conninfo = db.conninfo("seawall", port=port, sslmode="disable", gssencmode="disable")
    return sample_node(**LONG_TIMEOUT_OPTIONS, postgres=conninfo)


def execute_named(name, *values):
    return [wire.bind(values, name), wire.execute()]


UPDATE = rename_product(7, "uncommitted")
READ_IN_TRANSACTION = ["BEGIN", select_product()]
# For each scenario: requests that Seawall answers itself, then the write that it must forward.
SCENARIOS = {
    "query": (READ_IN_TRANSACTION, [UPDATE]),
    "streamed query": (READ_IN_TRANSACTION, [UPDATE + " " * 600_000]),
    "extended": (READ_IN_TRANSACTION, [*extended(UPDATE), SYNC]),
    "pipelined queries": (READ_IN_TRANSACTION, ["SELECT 1", UPDATE]),
    "pipelined batches": (READ_IN_TRANSACTION, [*extended("SELECT 1"), SYNC, UPDATE]),
    "open portal": (
        ["BEGIN", wire.parse(LOOKUP), wire.bind([42]), FLUSH],
        [wire.parse("SELECT 1", "other"), wire.execute(), SYNC, UPDATE],
    ),
    "deferred statement": (
        [wire.parse(LOOKUP, "deferred"), SYNC, *READ_IN_TRANSACTION],
        ["SELECT 1", *execute_named("deferred", 42), SYNC, UPDATE],
    ),
    "context query": (["SET timezone = 'Asia/Tokyo'", "BEGIN"], [select_product(), UPDATE]),
}


def connect_with_warm_cache(node):
    client = node.wire()
    client.run(select_product())
    client.exchange(*extended(LOOKUP, 42), SYNC)
    client.exchange(wire.parse(LOOKUP, "lookup"), SYNC)
    client.run("SELECT 1", select_product())
    return client


def run_with_each_fault(node, fault_proxy, setup, requests):
    """Yields a client and its reply to `requests`, for each message to the server that can fail."""
    for index in itertools.count():
        with connect_with_warm_cache(node) as client:
            setup(client)
            fault_proxy.messages_until_fault = index
            reply = client.exchange(*frame_requests(requests))
            has_failed = fault_proxy.messages_until_fault < 0
            fault_proxy.messages_until_fault = -1
            if not has_failed:
                assert index > 0
                return
            yield client, reply


def assert_session_is_usable(client):
    assert client.exchange(*execute_named("lookup", 7), SYNC).rows[0][1] == b"product 7"
    names = client.run("SELECT name FROM pg_prepared_statements").rows
    assert {b"lookup"} <= {name for (name,) in names} <= {b"lookup", b"deferred", b"other"}


@pytest.mark.parametrize("scenario", SCENARIOS)
def test_a_cancelled_message_fails_the_transaction_or_nothing(db, node, fault_proxy, scenario):
    local_requests, requests = SCENARIOS[scenario]

    def setup(client):
        assert client.exchange(*frame_requests(local_requests)).error is None

    for client, reply in run_with_each_fault(node, fault_proxy, setup, requests):
        assert (reply.sqlstate, reply.status) in [(None, "T"), (QUERY_CANCELED, "E")]
        assert client.query("SELECT 1").sqlstate == ("25P02" if reply.error else None)
        assert client.run("ROLLBACK").status == "I"
        assert db.fetch_value("SELECT name FROM products WHERE id = 7") == "product 7"
        assert_session_is_usable(client)
        if scenario == "deferred statement":
            assert client.exchange(*execute_named("deferred", 42), SYNC).rows[0][0] == b"42"


def test_a_failed_deferred_transaction_stays_failed(db, node, fault_proxy):
    def fail_transaction(client):
        client.run("BEGIN")
        with db.lock_table("products"):
            client.send(wire.query(select_product(63)))
            wait_until(lambda: node.has_read_all_input() and db.count_blocked_queries("products"))
            client.cancel()
            assert client.read_until().status == "E"
        node.wire().run(rename_product(63))

    for client, reply in run_with_each_fault(node, fault_proxy, fail_transaction, [UPDATE]):
        assert (reply.sqlstate, reply.status) == ("25P02", "E")
        assert client.run("COMMIT").tags == ["ROLLBACK"]
        assert_session_is_usable(client)


def test_the_unnamed_statement_survives_a_cancelled_bind(node, fault_proxy):
    def replace_unnamed_statement(client):
        client.exchange(wire.parse("SELECT 'older', $1::int"), SYNC)
        client.exchange(wire.parse(LOOKUP), FLUSH)

    # A named portal is always forwarded.
    requests = [wire.bind([42], portal="cursor"), wire.execute("cursor"), SYNC]
    for client, reply in run_with_each_fault(
        node, fault_proxy, replace_unnamed_statement, requests
    ):
        assert (reply.sqlstate, reply.status) == (QUERY_CANCELED, "I")
        assert client.exchange(*requests).rows[0][:2] == (b"42", b"product 42")


def test_a_cancel_request_that_hits_the_context_query_cancels_the_read(db, sample_node):
    client = sample_node(**LONG_TIMEOUT_OPTIONS).wire()
    client.run(
        "CREATE TEMPORARY TABLE notes (n int)", select_product(), "SET timezone = 'Asia/Tokyo'"
    )

    # With a temporary schema, the context query reads pg_type.
    with db.connect("postgres", autocommit=False) as locker:
        is_blocked = "SELECT count(*) FROM pg_locks WHERE pid = %s AND NOT granted"
        pid = int.from_bytes(client.cancel_key[:4], "big")
        locker.execute("LOCK pg_catalog.pg_type")
        client.send(wire.query(select_product()))
        wait_until(lambda: db.server.sql(is_blocked, (pid,))[0][0])
        client.cancel()
        wait_until(lambda: not client.is_silent(), "the reply", timeout=10)
        reply = client.read_until()

    assert (reply.sqlstate, reply.status) == (QUERY_CANCELED, "I")
    assert client.run(select_product()).rows[0][0] == b"42"


def test_frequent_timeouts_and_cancel_requests_never_close_the_connection(db, sample_node):
    client = connect_with_warm_cache(sample_node(**LONG_TIMEOUT_OPTIONS))
    client.query("SET statement_timeout = 1")
    deadline = time.monotonic() + 2

    def send_cancel_requests():
        while time.monotonic() < deadline:
            client.cancel()

    def repeat_until_success(sql):
        while (reply := client.query(sql)).error:
            assert reply.sqlstate == QUERY_CANCELED
            if reply.status == "E" and sql == "BEGIN":
                break
        return reply.status

    with concurrent.futures.ThreadPoolExecutor(1) as executor:
        cancelling = executor.submit(send_cancel_requests)
        while time.monotonic() < deadline:
            status = repeat_until_success("BEGIN")
            for sql in (select_product(), UPDATE):
                reply = client.query(sql)
                allowed = [("25P02", "E")] if status == "E" else [(None, "T")]
                assert (reply.sqlstate, reply.status) in [*allowed, (QUERY_CANCELED, "E")]
                status = reply.status
            assert repeat_until_success("ROLLBACK") == "I"
        cancelling.result()

    repeat_until_success("RESET statement_timeout")
    assert_session_is_usable(client)
