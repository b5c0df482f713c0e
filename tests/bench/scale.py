"""Scalability of one node, without a baseline. Each case reports its measurements and goal."""

import argparse
import concurrent.futures
import contextlib
import math
import time
from collections.abc import Callable

from harness import Seawall, wait_until, wire

from .clients import parse_tps, read_each_key, run_pgbench
from .resource_usage import compute_percentile
from .tables import LARGE_KEY_COUNT, build_prefix
from .targets import Testbed
from .workloads import Workload, build_select, build_update

MEGABYTE = 1 << 20
IDLE_CLIENT_COUNT = 2000
LOOKUP_SQL = build_select("items", "42")


def _measure_latencies(client: wire.Client, is_finished: Callable[[], bool]) -> str:
    latencies = []
    while not latencies or not is_finished():
        for _ in range(200):
            started = time.perf_counter()
            client.run(LOOKUP_SQL)
            latencies.append((time.perf_counter() - started) * 1e6)
    p50, p99 = (compute_percentile(latencies, fraction) for fraction in (0.5, 0.99))
    return f"p50 {p50:.0f} µs, p99 {p99:.0f} µs"


def measure_filter_build(testbed: Testbed, options: argparse.Namespace) -> str:
    testbed.tables.ensure_created("items")
    testbed.database.sql(
        f"CREATE TABLE huge AS SELECT generate_series(1, {options.filter_keys})::bigint AS id;"
        " ALTER TABLE huge ADD PRIMARY KEY (id)"
    )
    testbed.database.sql("VACUUM (FREEZE, ANALYZE) huge")
    with testbed.create_node(
        build_prefix("items") + build_prefix("huge"), None, ready=False
    ) as node:
        started = time.monotonic()
        node.wait_for_metric("seawall_prefix_cached", 1, prefix="items")
        client = node.wire()
        latency_during = _measure_latencies(
            client,
            lambda: node.get_metric("seawall_filter_ready", prefix="huge") == 1
            or time.monotonic() > started + 300,
        )
        built = time.monotonic()
        latency_after = _measure_latencies(
            client, lambda: time.monotonic() > built + options.seconds
        )
    testbed.database.sql("DROP TABLE huge")
    return (
        f"{options.filter_keys:,} keys in {built - started:.1f} s (goal: ten million in 15 s);"
        f" a reader meanwhile: {latency_during}; afterwards: {latency_after}"
    )


def _is_hit(node: Seawall, client: wire.Client) -> bool:
    before = node.count_answers("local")
    client.run(build_select("changing", "42"))
    return node.count_answers("local") > before


def measure_replication_lag(testbed: Testbed, options: argparse.Namespace) -> str:
    testbed.tables.ensure_created("changing")
    writer = Workload("writer", "", build_update("changing"), client_count=8)
    lag_sql = "SELECT coalesce(max(pg_current_wal_lsn() - sent_lsn), 0) FROM pg_stat_replication"
    with testbed.create_node(build_prefix("changing"), None) as node:
        client, lag_bytes, live_samples = node.wire(), [], []
        with concurrent.futures.ThreadPoolExecutor() as executor:
            arguments = testbed.database, writer, writer.key_expression, f"--time={options.seconds}"
            writer_future = executor.submit(run_pgbench, *arguments, seconds=options.seconds)
            while not writer_future.done():
                lag_bytes.append(testbed.postgres.sql(lag_sql)[0][0])
                live_samples.append(node.get_metric("seawall_feed_live"))
                time.sleep(0.1)
        stopped = time.monotonic()
        client.run("UPDATE changing SET payload = payload WHERE id = 42")
        wait_until(lambda: _is_hit(node, client), "the change stream to catch up")
        delay = time.monotonic() - stopped
    rate = parse_tps(writer_future.result())
    return (
        f"{rate:,.0f} direct commits/s; at most {max(lag_bytes) / 1024:,.0f} kB of WAL behind;"
        f" live in {sum(live_samples) / len(live_samples):.0%} of samples;"
        f" hits {delay * 1000:.0f} ms after the end"
    )


def measure_idle_clients(testbed: Testbed, options: argparse.Namespace) -> str:
    testbed.tables.ensure_created("items")
    with testbed.create_node(build_prefix("items"), None) as node, contextlib.ExitStack() as stack:

        def add_clients(count: int) -> None:
            for _ in range(count):
                stack.enter_context(node.wire()).run(LOOKUP_SQL)

        add_clients(20)
        before = node.get_memory_bytes()
        add_clients(IDLE_CLIENT_COUNT)
        bytes_per_client = (node.get_memory_bytes() - before) / IDLE_CLIENT_COUNT
    return (
        f"{bytes_per_client / 1024:.1f} kB for each of {IDLE_CLIENT_COUNT:,} idle clients"
        " (goal: under 8 kB)"
    )


def measure_resident_memory(testbed: Testbed, options: argparse.Namespace) -> str:
    testbed.tables.ensure_created("many")
    local_megabytes = 64
    # Three times the capacity of the local cache, at about 400 bytes per entry.
    scan = Workload(
        "scan", "", build_select("many"), key_count=3 * local_megabytes * MEGABYTE // 400
    )
    min_filter_megabytes = LARGE_KEY_COUNT * -math.log(0.01) / math.log(2) ** 2 / 8 / MEGABYTE
    with testbed.create_node(
        build_prefix("many"), None, local_memory=f"{local_megabytes}MB"
    ) as node:
        read_each_key(node, scan)
        peak = node.get_memory_bytes("VmHWM") / MEGABYTE
    return (
        f"{peak:.0f} MB at the peak of reading {scan.key_count:,} keys"
        f" with local_memory = {local_megabytes}MB"
        f" (goal: under {local_megabytes + min_filter_megabytes + 64:.0f} MB)"
    )


SCALE_CASES = {
    "filter-build": measure_filter_build,
    "feed-pace": measure_replication_lag,
    "idle-clients": measure_idle_clients,
    "memory": measure_resident_memory,
}
