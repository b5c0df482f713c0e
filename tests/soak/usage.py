"""Samples each node's memory and file descriptors, and detects growth."""

import collections
import statistics
from collections.abc import Callable, Sequence
from typing import NamedTuple

from harness import Seawall

MIN_SAMPLE_COUNT = 8


class Trend(NamedTuple):
    quarter_medians: list[float]
    is_flat: bool


class Resource(NamedTuple):
    name: str
    measure: Callable[[Seawall], float]
    tolerance: float

    def compute_trend(self, series: Sequence[float]) -> Trend:
        """Compares the last quarter's median with the second's. The first quarter is warm-up."""
        sample_count = len(series)
        quarter_medians = [
            statistics.median(series[sample_count * n // 4 : sample_count * (n + 1) // 4])
            for n in range(4)
        ]
        return Trend(quarter_medians, quarter_medians[3] <= quarter_medians[1] + self.tolerance)


MEMORY = Resource("MB of memory", lambda node: node.get_memory_bytes("RssAnon") / 2**20, 8)
DESCRIPTORS = Resource("descriptors", Seawall.count_descriptors, 3)


class UsageMonitor:
    def __init__(self) -> None:
        self._series: dict[tuple[int, Resource], list[float]] = collections.defaultdict(list)

    def record_sample(self, nodes: list[Seawall]) -> None:
        for node_index, node in enumerate(nodes):
            for resource in (MEMORY, DESCRIPTORS):
                self._series[node_index, resource].append(resource.measure(node))

    def report_growth(self) -> bool:
        """Prints the median of each quarter of the run. Returns True if no resource grew."""
        if min(map(len, self._series.values())) < MIN_SAMPLE_COUNT:
            print("the run was too short to evaluate memory and descriptors")
            return False
        trends = {key: key[1].compute_trend(series) for key, series in self._series.items()}
        for (node_index, resource), (quarter_medians, is_flat) in trends.items():
            medians_text = ", ".join(f"{median:.0f}" for median in quarter_medians)
            status = "flat" if is_flat else "GROWING"
            print(f"node {node_index}: {medians_text} {resource.name}: {status}")
        return all(trend.is_flat for trend in trends.values())
