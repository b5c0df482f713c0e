"""Memory stays bounded for input of any size, and abrupt disconnects leak nothing."""

import contextlib
import os
import resource
import socket
import struct
import time
from pathlib import Path

import pytest

from harness import LONG_TIMEOUT_OPTIONS, DifferentialClient, wait_until, wire
from harness.process import suspend_processes
from harness.wire import SYNC, bind, execute, extended, parse
from sample_schema import LOOKUP, rename_product, select_product

MEGABYTE = 1 << 20


@pytest.fixture
def node(sample_node, monkeypatch):
    # AddressSanitizer would otherwise keep 256 MB of freed memory, and megabytes of stack frames.
    monkeypatch.setenv("ASAN_OPTIONS", "quarantine_size_mb=1:detect_stack_use_after_return=0")
    return sample_node(workers=1, local_memory="4MB", **LONG_TIMEOUT_OPTIONS)


@contextlib.contextmanager
def assert_memory_growth_below(node, megabytes):
    def get_peak_megabytes():
        return node.get_memory_bytes("VmHWM") / MEGABYTE

    DifferentialClient(node).assert_cache_hit(select_product())
    before = get_peak_megabytes()
    yield
    assert get_peak_megabytes() - before < megabytes


def get_cpu_seconds(node):
    fields = Path(f"/proc/{node.pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def send_until_blocked(client, data):
    """Sends `data` repeatedly without reading, until the socket's send buffer stays full."""
    client.socket.settimeout(1)
    with pytest.raises(TimeoutError):
        for _ in range(1024 * MEGABYTE // len(data)):
            client.socket.sendall(data)


def test_a_100_mb_parameter_is_streamed(node):
    client = node.wire()

    with assert_memory_growth_below(node, 8):
        for sql in ["SELECT length($1::text)", f"{select_product(42, 'length($1::text)')}"]:
            reply = client.exchange(*extended(sql, b"x" * 100_000_000), SYNC)
            assert reply.rows == [(b"100000000",)]


def test_a_huge_result_waits_for_a_client_that_stops_reading(db, node):
    stalled_client = node.wire()
    waiting = (
        "SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'ClientWrite' AND datname = %s"
    )

    with assert_memory_growth_below(node, 8):
        stalled_client.send(wire.query("SELECT repeat('x', 1000000) FROM generate_series(1, 2000)"))
        wait_until(lambda: db.fetch_value(waiting, (db.dbname,)))
        DifferentialClient(node).assert_cache_hit(select_product(7))
        size, receive_buffer, tail = 0, bytearray(MEGABYTE), b""
        while not tail.endswith(b"SELECT 2000\0" + wire.message("Z", b"I")):
            assert (count := stalled_client.socket.recv_into(receive_buffer))
            size, tail = size + count, tail[-20:] + receive_buffer[max(0, count - 20) : count]
        assert size > 2_000_000_000


def test_an_oversized_result_of_a_prefix_is_not_fully_buffered(node):
    keys = ", ".join(map(str, range(1, 101)))
    read = f"SELECT repeat(name, 30000) FROM products WHERE id IN ({keys})"

    with assert_memory_growth_below(node, 12):
        DifferentialClient(node).assert_same_reply(read)


@pytest.mark.parametrize(
    "requests",
    [
        [wire.query(select_product())],
        [*extended(LOOKUP, 42)],
        [wire.query("SELECT repeat('x', 999)")],
    ],
    ids=["hits", "hits without a sync", "relayed"],
)
def test_an_endless_pipeline_that_is_never_read_gets_backpressure(node, requests):
    with assert_memory_growth_below(node, 8):
        send_until_blocked(node.wire(), b"".join(requests) * 1000)
        DifferentialClient(node).assert_cache_hit(select_product(7))


def test_distinct_statements_use_bounded_memory(node):
    client = node.wire()
    padding = "_" * 8000

    def run_statements(numbers):
        for n in numbers:
            sql = f"SELECT id AS c{n}{padding} FROM products WHERE id = 42"
            assert client.query(sql).rows == [(b"42",)]

    run_statements(range(700))
    with assert_memory_growth_below(node, 8):
        run_statements(range(700, 2000))


def test_prepared_statements_past_the_limit_still_work(node):
    diff_client = DifferentialClient(node)
    sql = f"{LOOKUP} /* {'x' * 30000} */"

    diff_client.assert_same_reply(*(parse(sql, f"s{n}") for n in range(150)), SYNC)

    for n in (0, 75, 149):
        reply = diff_client.assert_same_reply(bind([42], f"s{n}"), execute(), SYNC)
        assert reply.tags == ["SELECT 1"]
        assert diff_client.assert_same_reply(parse(sql, f"s{n}"), SYNC).sqlstate == "42P05"


EXTREME = {
    "parentheses": lambda n: "(" * n + "1" + ")" * n,
    "sums": lambda n: "1" + "+1" * n,
    "negations": lambda n: "NOT " * (n // 2) + "true",
    "casts": lambda n: "1" + "::int" * (n // 3),
    "subqueries": lambda n: "(SELECT " * (n // 5) + "1" + ")" * (n // 5),
    "comments": lambda n: "/* " * (n // 3) + "*/" * (n // 3) + "1",
    "columns": lambda n: "id," * (n * 2 // 3) + "id",
    "list": lambda n: f"id IN ({'1,' * n}1)",
}


@pytest.mark.parametrize("kind", EXTREME)
def test_very_deep_or_long_sql_is_answered_as_by_postgres(shared_node, kind):
    diff_client = DifferentialClient(shared_node)

    for size in (300, 3000, 32000, 200000):
        diff_client.assert_same_reply(select_product(42, EXTREME[kind](size)))

    diff_client.assert_cache_hit(select_product())


def test_out_of_descriptors_a_node_waits_without_spinning_and_recovers(node):
    diff_client = DifferentialClient(node)
    diff_client.assert_cache_hit(select_product())
    baseline_count = node.count_descriptors()
    limits = resource.prlimit(node.pid, resource.RLIMIT_NOFILE)
    resource.prlimit(node.pid, resource.RLIMIT_NOFILE, (baseline_count + 5, limits[1]))

    with contextlib.ExitStack() as stack:
        for _ in range(30):
            client = stack.enter_context(wire.Client(node.host, node.port))
        client.send(wire.startup({"user": "app", "database": node.dbname}))
        node.wait_for_log("cannot accept a connection")
        before = get_cpu_seconds(node)
        time.sleep(1)
        assert get_cpu_seconds(node) - before < 0.5
        assert diff_client.is_hit(select_product())

    wait_until(lambda: node.count_descriptors() <= baseline_count)
    resource.prlimit(node.pid, resource.RLIMIT_NOFILE, limits)
    DifferentialClient(node).assert_cache_hit(select_product(7))


def disconnect(client, reset):
    if reset:
        client.socket.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    client.close()


@pytest.mark.parametrize("reset", [False, True], ids=["close", "reset"])
def test_clients_that_disconnect_at_any_point_leak_nothing(db, node, reset):
    diff_client = DifferentialClient(node)
    diff_client.assert_cache_hit(select_product())
    baseline_count = node.count_descriptors()
    startup_packet = wire.startup({"user": "app", "database": node.dbname})
    request = b"".join([wire.query("BEGIN"), *extended(LOOKUP, 42), SYNC, wire.query("SELECT 1")])

    for size in range(0, len(startup_packet) + 1, 6):
        client = wire.Client(node.host, node.port)
        client.send(startup_packet[:size])
        disconnect(client, reset)
    with wire.Client(node.host, node.port) as client:
        client.send(startup_packet)
        assert client.read().kind == "R"
        disconnect(client, reset)
    for size in range(0, len(request) + 1, 9):
        client = node.wire()
        client.send(request[:size])
        disconnect(client, reset)
    with db.lock_table("products"):
        client = node.wire()
        client.send(wire.query(select_product(7)))
        wait_until(lambda: db.count_blocked_queries("products"))
        disconnect(client, reset)
    with suspend_processes(*db.list_wal_sender_pids()):
        client = node.wire()
        diff_client.assert_same_reply(select_product())
        client.send(wire.query(rename_product()))
        wait_until(lambda: db.fetch_value(select_product(42, "name")) == "changed")
        disconnect(client, reset)

    diff_client.wait_until_same_reply(select_product())
    clients = "SELECT count(*) FROM pg_stat_activity WHERE usename = 'app' AND datname = %s"
    clients += " AND application_name <> 'seawall load'"
    wait_until(lambda: db.fetch_value(clients, (db.dbname,)) == 2)
    loaders = "SELECT count(*) FROM pg_stat_activity WHERE application_name = 'seawall load'"
    wait_until(lambda: node.count_descriptors() < baseline_count + db.fetch_value(loaders))
