"""Parses the options, starts the servers and clients, and injects faults at intervals."""

import argparse
import collections
import contextlib
import time
from collections.abc import Callable

from harness import Postgres, Seawall, raise_file_limit
from harness.process import DEFAULT_TIMEOUT

from . import model
from .clients import Counter, Reader, ReconnectingReader, SharedState, Writer
from .faults import COMMON_FAULTS, REDIS_TOPOLOGIES, TOPOLOGY_FAULTS, FaultInjector, RedisTopology

Observer = Callable[[list[Seawall]], None]


def parse_arguments(target: str, description: str, **defaults: object) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog=f"make {target} ARGS=",
        description=description,
        formatter_class=argparse.ArgumentDefaultsHelpFormatter,
    )
    extra_faults = {topology: [*faults] for topology, faults in TOPOLOGY_FAULTS.items()}
    add_argument = parser.add_argument
    add_argument(
        "--reads",
        type=int,
        default=1_000_000,
        help="stop after this many reads, once every fault has been injected",
    )
    add_argument("--seconds", type=float, default=1800, help="maximum duration")
    add_argument("--seed", type=int, default=1, help="random seed for keys, routes and faults")
    add_argument("--nodes", type=int, default=1, help="Seawall processes, which share one Redis")
    add_argument("--redis", choices=REDIS_TOPOLOGIES, default="single", help="Redis topology")
    add_argument("--workers", type=int, default=2, help="worker threads per node")
    add_argument("--readers", type=int, default=2, help="reader processes")
    add_argument("--writers", type=int, default=2, help="writer processes")
    add_argument(
        "--visitors", type=int, default=0, help="reader processes that reconnect for each batch"
    )
    add_argument(
        "--write-rate", type=float, default=300, help="maximum writes per second per writer"
    )
    add_argument(
        "--faults", default="all", help=f"all, none, or some of {[*COMMON_FAULTS]}, {extra_faults}"
    )
    add_argument("--except", dest="excluded", default="", help="faults to exclude")
    add_argument(
        "--calm", dest="fault_interval", type=float, default=3, help="seconds between faults"
    )
    add_argument(
        "--weaken", action="store_true", help="configure until_expiry, so that the check fails"
    )
    parser.set_defaults(**defaults)
    options = parser.parse_args()
    known = [*COMMON_FAULTS, *TOPOLOGY_FAULTS[options.redis]]
    selected = {"all": known, "none": []}.get(
        options.faults, options.faults.replace(",", " ").split()
    )
    excluded = options.excluded.replace(",", " ").split()
    if unknown := {*selected, *excluded} - set(known):
        parser.error(f"no such faults with --redis={options.redis}: {', '.join(sorted(unknown))}")
    options.faults = [name for name in selected if name not in excluded]
    return options


def start_servers(
    stack: contextlib.ExitStack, options: argparse.Namespace
) -> tuple[SharedState, RedisTopology]:
    replication_limits = {
        "max_replication_slots": 3 * options.nodes,
        "max_wal_senders": 3 * options.nodes,
    }
    settings = {"autovacuum": "on", "logical_decoding_work_mem": "64kB", **replication_limits}
    database = stack.enter_context(Postgres(settings)).create_database()
    database.sql(model.build_schema())
    redis = stack.enter_context(REDIS_TOPOLOGIES[options.redis]())
    node_options = {
        "workers": options.workers,
        "max_lag": f"{model.MAX_LAG * 1000:.0f}ms",
        "local_memory": "4MB",
    }
    nodes = [
        stack.enter_context(
            Seawall(database, model.build_prefixes(options.weaken), redis.url, **node_options)
        )
        for _ in range(options.nodes)
    ]
    shared = SharedState(database, nodes, options.seed)
    shared.clients += [Reader(shared, f"reader {index}") for index in range(options.readers)]
    shared.clients += [
        ReconnectingReader(shared, f"visitor {index}") for index in range(options.visitors)
    ]
    shared.clients += [
        Writer(shared, n, options.writers, options.write_rate) for n in range(options.writers)
    ]
    return shared, redis


class ResponseCounts:
    """Counts the nodes' responses by source, across node restarts."""

    def __init__(self) -> None:
        self._by_pid: dict[int, collections.Counter[str]] = {}

    def update(self, nodes: list[Seawall]) -> None:
        for node in nodes:
            assert node.is_running, f"a node exited:\n{node.read_log()[-5000:]}"
            self._by_pid[node.pid] = node.count_answers_by_source()

    def __str__(self) -> str:
        counts = sum(self._by_pid.values(), collections.Counter())
        return ", ".join(f"{count:,} {source}" for source, count in counts.most_common())


def inject_faults(
    shared: SharedState,
    injector: FaultInjector,
    options: argparse.Namespace,
    observers: list[Observer],
) -> int:
    """Injects faults until --reads or --seconds is reached. Returns the number injected."""
    deadline = time.monotonic() + options.seconds
    pending, injected_count = [], 0
    while True:
        time.sleep(options.fault_interval)
        shared.wait_for_progress()
        for observe in observers:
            observe(shared.nodes)
        read_count = shared.sum_counter(Counter.READS)
        is_complete = read_count >= options.reads and injected_count >= len(options.faults)
        if is_complete or time.monotonic() > deadline:
            return injected_count
        pending = pending or injector.random.sample(options.faults, len(options.faults))
        if pending:
            print(f"{time.strftime('%T')} {read_count:>12,} reads, {pending[-1]}", flush=True)
            injector.inject_fault(pending.pop())
            injected_count += 1


def run_checker(options: argparse.Namespace, *observers: Observer) -> bool:
    """Returns whether the run had no violations and no errors.

    `observers` are called at the end of each interval between faults.
    """
    raise_file_limit()
    with contextlib.ExitStack() as stack:
        shared, redis = start_servers(stack, options)
        responses, started = ResponseCounts(), time.monotonic()
        for client in shared.clients:
            client.start()
            stack.callback(client.kill)
        injected_count = inject_faults(
            shared, FaultInjector(shared, redis), options, [responses.update, *observers]
        )
        shared.stop_event.set()
        for client in shared.clients:
            client.join(DEFAULT_TIMEOUT)
        counts = ", ".join(
            f"{shared.sum_counter(counter):,} {counter.name.lower()}" for counter in Counter
        )
        print(f"{counts}; {injected_count} faults in {time.monotonic() - started:.0f} s")
        print(f"answers: {responses}")
        is_clean = all(client.exitcode == 0 for client in shared.clients)
    failure_count = shared.sum_counter(Counter.VIOLATIONS) + shared.sum_counter(Counter.ERRORS)
    return is_clean and failure_count == 0
