"""An open-loop load generator that also counts the queries that reach PostgreSQL."""

import contextlib
import dataclasses
import selectors
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor

from harness import Database, wire
from harness.endpoint import Endpoint
from harness.process import DEFAULT_TIMEOUT

# Samples the number of concurrent queries until advisory lock 1 is released.
PEAK_FUNCTION_SQL = """
    CREATE FUNCTION pg_temp.peak() RETURNS bigint LANGUAGE plpgsql AS $$
    DECLARE
        peak bigint := 0;
    BEGIN
        WHILE NOT pg_try_advisory_lock(1) LOOP
            SELECT greatest(peak, count(*)) INTO peak FROM pg_stat_activity
            WHERE datname = current_database() AND state = 'active'
              AND usename IN ('app', 'seawall') AND query LIKE 'SELECT items.%';
            PERFORM pg_stat_clear_snapshot(), pg_sleep(0.005);
        END LOOP;
        RETURN peak;
    END $$
"""


@dataclasses.dataclass
class LoadResult:
    keys: list[int] = dataclasses.field(default_factory=list)
    latencies: list[float] = dataclasses.field(default_factory=list)
    failed_keys: list[int] = dataclasses.field(default_factory=list)
    seconds: float = 0
    query_count: int = 0
    peak_concurrency: int = 0


def build_lookup(key: int) -> list[bytes]:
    return [wire.bind([key], "lookup"), wire.execute(), wire.SYNC]


def connect_and_prepare(endpoint: Endpoint, sql: str) -> wire.Client:
    client = endpoint.wire()
    reply = client.exchange(wire.parse(sql, "lookup"), wire.SYNC)
    assert reply.error is None, reply.error
    return client


@contextlib.contextmanager
def _count_queries(database: Database, result: LoadResult) -> Iterator[None]:
    before = database.count_selects("items")
    with database.connect("postgres") as sampler, ThreadPoolExecutor() as executor:
        with database.connect("postgres") as lock_holder:
            lock_holder.execute("SELECT pg_advisory_lock(1)")
            sampler.execute(PEAK_FUNCTION_SQL)
            peak_future = executor.submit(sampler.execute, "SELECT pg_temp.peak()")
            yield
        result.peak_concurrency = peak_future.result().fetchone()[0]
    result.query_count = database.count_selects("items") - before


def _send_lookups(
    clients: list[wire.Client], keys: Iterator[int], rate: int, result: LoadResult
) -> None:
    """Sends a lookup for each of `keys`, at `rate` per second.

    Latency is measured from the scheduled time, so it includes waiting for an idle connection.
    """
    idle_clients, in_flight, key = list(clients), {}, next(keys)
    with selectors.PollSelector() as selector:
        started = send_at = time.monotonic()
        while key is not None or in_flight:
            while idle_clients and key is not None and send_at <= time.monotonic():
                client = idle_clients.pop()
                client.send(*build_lookup(key))
                selector.register(client.socket, selectors.EVENT_READ, client)
                in_flight[client] = key, send_at
                result.keys.append(key)
                key, send_at = next(keys, None), send_at + 1 / rate
            can_send = idle_clients and key is not None
            ready = selector.select(send_at - time.monotonic() if can_send else DEFAULT_TIMEOUT)
            if not ready and not can_send:
                raise TimeoutError(f"no reply for {DEFAULT_TIMEOUT:g} s")
            for entry, _ in ready:
                client = entry.data
                request_key, scheduled_at = in_flight.pop(client)
                if client.read_until().error:
                    result.failed_keys.append(request_key)
                result.latencies.append(time.monotonic() - scheduled_at)
                selector.unregister(client.socket)
                idle_clients.append(client)
    result.seconds = time.monotonic() - started


def run_load(
    database: Database,
    clients: list[wire.Client],
    choose_key: Callable[[], int],
    rate: int,
    seconds: float,
    inject_fault: Callable[[], None],
) -> LoadResult:
    """Generates load for at least `seconds`, and calls `inject_fault` after a quarter of that.

    The load continues for at least another quarter after `inject_fault` returns.
    """

    def inject_after_delay() -> None:
        time.sleep(seconds / 4)
        inject_fault()

    def generate_keys() -> Iterator[int]:
        quarter_count = int(seconds * rate / 4)
        while len(result.keys) < 3 * quarter_count or not injection.done():
            yield choose_key()
        yield from (choose_key() for _ in range(quarter_count))

    result = LoadResult()
    with _count_queries(database, result), ThreadPoolExecutor() as executor:
        injection = executor.submit(inject_after_delay)
        _send_lookups(clients, generate_keys(), rate, result)
        injection.result()
    return result
