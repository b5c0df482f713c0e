"""A short run of the consistency checker, and proof that it can fail."""

import re
import subprocess
import sys

import pytest

from consistency.model import KEYS_PER_TABLE, TABLES, Oracle, VersionHistory
from harness.seawall import ROOT
from soak.usage import DESCRIPTORS, MEMORY

pytestmark = pytest.mark.concurrency

FRESH, STRICT = TABLES[0], TABLES[3]
SHORT_RUN = "--reads=5000 --calm=0.3 --readers=1 --workers=1 --write-rate=100"


def run_checker(arguments):
    command = [sys.executable, "-m", "consistency", "--seconds=100", *arguments.split()]
    result = subprocess.run(command, cwd=ROOT / "tests", capture_output=True, text=True)
    print(result.stdout, result.stderr)
    counts = re.findall(r"(\d[\d,]*) (\w+)", "\n".join(result.stdout.splitlines()[-2:]))
    return result.returncode, {name: int(count.replace(",", "")) for count, name in counts}


def test_no_read_violates_its_consistency_level_on_two_nodes_through_every_fault():
    status, counts = run_checker(f"--nodes=2 {SHORT_RUN}")

    assert status == 0
    assert counts["faults"] >= 18 and counts["writes"] > 100
    assert all(counts.get(source) for source in ("bloom", "local", "redis", "load"))


@pytest.mark.parametrize(
    "deployment, faults",
    [("sentinel", "fail-over-sentinel"), ("cluster", "reshard,fail-over-shard")],
)
def test_three_nodes_stay_consistent_during_redis_failover_and_resharding(deployment, faults):
    status, counts = run_checker(f"--nodes=3 --redis={deployment} --faults={faults} {SHORT_RUN}")

    assert status == 0
    assert counts["faults"] >= len(faults.split(",")) and counts["redis"] > 0
    assert counts["disconnections"] == 0


def test_a_weaker_consistency_level_is_detected():
    status, counts = run_checker(f"--weaken --faults=none {SHORT_RUN}")

    assert status == 1
    assert counts["violations"] > 0 and counts["errors"] == 0


@pytest.mark.parametrize(
    "table, node, row, is_valid",
    [
        (FRESH, 0, (2, 2), True),
        (FRESH, 0, (2, 3), True),
        (FRESH, 0, (2, 1), False),
        (FRESH, 1, (2, 1), True),
        (STRICT, 1, (2, 1), False),
        (FRESH, 0, (2, 5), False),
        (FRESH, 0, (4, 2), False),
        (FRESH, 1, None, False),
    ],
)
def test_the_oracle_applies_each_consistency_level(table, node, row, is_valid):
    """Node 0 has just acknowledged version 2, and version 3 is on its way."""
    history, first = VersionHistory(node_count=2), TABLES.index(table) * KEYS_PER_TABLE
    oracle, key = Oracle(history), first + 2
    history.record_commit(key, 2, node_index=0)
    history.started[key] = 3
    answer = (b"%d" % (first + row[0]), b"%d" % row[1]) if row else (b"", b"")

    assert (
        oracle.find_violations(oracle.get_bounds(table, node), [key], [answer]) == []
    ) == is_valid


@pytest.mark.parametrize(
    "resource, series, is_flat",
    [
        (MEMORY, [min(n, 20) * 2.0 for n in range(100)], True),
        (MEMORY, [40 + 16.0 * (n % 7 == 0) for n in range(100)], True),
        (MEMORY, [40 + n / 5 for n in range(100)], False),
        (DESCRIPTORS, [60 + n % 5 for n in range(100)], True),
        (DESCRIPTORS, [60 + n // 10 for n in range(100)], False),
    ],
    ids=["warming up", "spikes", "leak", "clients that come and go", "descriptor leak"],
)
def test_the_soak_distinguishes_growth_from_noise(resource, series, is_flat):
    assert resource.compute_trend(series).is_flat == is_flat
