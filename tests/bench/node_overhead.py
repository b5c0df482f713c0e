"""`make figures`: measures the overhead of one more node.

Reports the CPU time that it causes, how long its state transfer takes, and the wake-up latency of a
request that waits for another node's load.
"""

import statistics
import time
from collections.abc import Callable

import sample_schema
from harness import LONG_TIMEOUT_OPTIONS, Database, Postgres, Redis, Seawall, wait_until, wire

from .resource_usage import read_thread_cpu_microseconds

ROW_COUNT = 200_000
COMMIT_COUNT = 20_000
SCHEMA = f"""
    CREATE TABLE products (id int PRIMARY KEY, name text);
    INSERT INTO products SELECT n, repeat('x', 200) FROM generate_series(1, {ROW_COUNT}) AS n;
    CREATE TABLE uncached (LIKE products INCLUDING ALL);
    INSERT INTO uncached TABLE products;
"""
PREFIX = "[prefix product]\ntable = products\nkey = id"


def wait_for_wal_senders(database: Database) -> None:
    flush_lsn = database.fetch_value("SELECT pg_current_wal_flush_lsn()")
    caught_up_sql = "SELECT bool_and(sent_lsn >= %s) FROM pg_stat_replication"
    wait_until(
        lambda: database.fetch_value(caught_up_sql, (flush_lsn,)), "the WAL senders to catch up"
    )


def report_cpu_time(
    node: Seawall, unit: str, unit_count: int, workload: Callable[[], object]
) -> None:
    database = node.database
    backends_sql = """
        SELECT pid FROM pg_stat_activity
        WHERE starts_with(application_name, 'seawall') AND pid <> ALL (%s)
    """
    backend_pids = [
        pid for (pid,) in database.sql(backends_sql, (database.list_wal_sender_pids(),))
    ]
    groups = {
        "WAL sender": database.list_wal_sender_pids(),
        "other backends": backend_pids,
        "node": [node.pid],
    }
    before = {name: sum(map(read_thread_cpu_microseconds, pids)) for name, pids in groups.items()}
    workload()
    wait_for_wal_senders(database)
    elapsed = {
        name: sum(map(read_thread_cpu_microseconds, pids)) - before[name]
        for name, pids in groups.items()
    }
    print(
        f"CPU per {unit}:", ", ".join(f"{n} {us / unit_count:.1f} µs" for n, us in elapsed.items())
    )


def update_rows(database: Database, table: str, row_count: int, batch_size: int) -> None:
    for first_id in range(1, row_count, batch_size):
        last_id = first_id + batch_size - 1
        database.sql(f"UPDATE {table} SET name = name WHERE id BETWEEN {first_id} AND {last_id}")


def report_wakeup_latency(loader: Seawall, waiter: Seawall) -> None:
    database, delays = loader.database, []
    loader_client, waiter_client = loader.wire(), waiter.wire()
    for client in (loader_client, waiter_client):
        client.run(sample_schema.select_product(1))
    for key in range(2, 52):
        with database.lock_table("products"):
            loader_client.send(wire.query(sample_schema.select_product(key)))
            wait_until(lambda: database.count_blocked_queries("products"))
            waiter_client.send(wire.query(sample_schema.select_product(key)))
            time.sleep(0.02)
        loader_client.read_until()
        loaded_at = time.perf_counter()
        waiter_client.read_until()
        delays.append(1000 * (time.perf_counter() - loaded_at))
    print(
        f"a waiter on another node is answered {statistics.median(delays):.1f} ms after the"
        f" loader's own client (median; worst of {len(delays)}: {max(delays):.1f} ms)"
    )


def main() -> None:
    with Postgres() as postgres, Redis() as redis:
        database = postgres.create_database()
        database.sql(SCHEMA)
        with Seawall(database, PREFIX, redis, workers=None) as node:
            report_cpu_time(node, "idle second", 5, lambda: time.sleep(5))
            for table, kind in (("products", "a cached table"), ("uncached", "another table")):
                for row_count, batch_size in ((ROW_COUNT, 1000), (COMMIT_COUNT, 1)):
                    unit = f"row of {kind}, {batch_size} to a commit"
                    report_cpu_time(
                        node,
                        unit,
                        row_count,
                        lambda: update_rows(database, table, row_count, batch_size),
                    )
            started = time.monotonic()
            with Seawall(
                database, PREFIX, redis, setup=False, ready=False, **LONG_TIMEOUT_OPTIONS
            ) as new_node:
                new_node.wait_for_log("took over")
                duration = time.monotonic() - started
                print(
                    f"a new node has the stamps of {ROW_COUNT:,} keys"
                    f" {duration:.2f} s after its start"
                )
                new_node.wait_until_ready()
                report_wakeup_latency(node, new_node)


if __name__ == "__main__":
    main()
