"""Measures the servers' CPU time during a run, and which tier served the responses."""

import contextlib
import os
from pathlib import Path
from typing import NamedTuple

from harness import Seawall

from .targets import Target


class Sample(NamedTuple):
    """The result of one run.

    Times are in microseconds. `cpu` is per request, summed over all servers. `sources` has the
    fraction of responses from each source.
    """

    rate: float
    p50: float | None
    p99: float | None
    cpu: float | None
    sources: dict[str, float]


def _list_process_tree(pid: int) -> list[int]:
    children = []
    with contextlib.suppress(OSError):
        children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    return [pid, *(member for child in children for member in _list_process_tree(int(child)))]


def read_tree_cpu_seconds(pid: int) -> float:
    """Returns the CPU time of `pid` and its descendants, including those that have exited."""
    while True:
        pids = _list_process_tree(pid)
        with contextlib.suppress(OSError):
            stats = [Path(f"/proc/{member}/stat").read_text() for member in pids]
            # Retry if the tree changed: a reaped child's time is also in its parent's total.
            if pids == _list_process_tree(pid):
                fields = [stat.rpartition(")")[2].split()[11:15] for stat in stats]
                return sum(int(ticks) for row in fields for ticks in row) / os.sysconf("SC_CLK_TCK")


def read_thread_cpu_microseconds(pid: int) -> float:
    """Sums the running threads of `pid`, at a finer resolution than `read_tree_cpu_seconds`."""
    threads = Path(f"/proc/{pid}/task").glob("*/schedstat")
    return sum(int(thread.read_text().split()[0]) for thread in threads) / 1000


def compute_percentile(values: list[float], fraction: float) -> float | None:
    return sorted(values)[int(fraction * (len(values) - 1))] if values else None


class UsageMeter:
    """Measures from construction until `take_sample` is called."""

    def __init__(self, target: Target) -> None:
        self.target = target
        self._initial_responses = self._count_responses()
        self._initial_cpu = self._read_cpu_seconds()

    def exclude_elapsed_cpu(self) -> None:
        """Restarts the measurement, and subtracts the CPU time used so far from the next sample."""
        cpu_seconds = self._read_cpu_seconds()
        self._initial_cpu = cpu_seconds + (cpu_seconds - self._initial_cpu)
        self._initial_responses = self._count_responses()

    def take_sample(
        self, request_count: float, rate: float, p50: float | None, p99: float | None
    ) -> Sample:
        cpu = max(0, self._read_cpu_seconds() - self._initial_cpu) * 1e6 / request_count
        responses = {
            name: n - self._initial_responses[name] for name, n in self._count_responses().items()
        }
        total = sum(responses.values())
        return Sample(rate, p50, p99, cpu, {name: n / total for name, n in responses.items() if n})

    def _read_cpu_seconds(self) -> float:
        return sum(read_tree_cpu_seconds(server.pid) for server in self.target.servers)

    def _count_responses(self) -> dict[str, float]:
        node = self.target.endpoint
        return node.count_answers_by_source() if isinstance(node, Seawall) else {}
