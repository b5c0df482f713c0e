"""Compares Seawall with PostgreSQL, PgBouncer, Pgpool-II's cache, Redis and a null server.

The null server is the target "floor". Each round runs every workload against every target, and the
medians are printed at the end. The column "Seawall" is Seawall's rate divided by the rate of that
row. CPU time is per request, summed over all of the target's server processes.
"""

import argparse
import os
import re
import sys
from pathlib import Path

from harness import Postgres, raise_file_limit

from . import report, scale
from .clients import RunFailed, measure_workload
from .resource_usage import Sample
from .targets import POSTGRES_SETTINGS, Testbed
from .workloads import SQL_TARGETS, WORKLOAD_GROUPS, Workload

WORKLOADS = {workload.name: workload for group in WORKLOAD_GROUPS.values() for workload in group}
NAMES_BY_GROUP = {
    **{name: [workload.name for workload in group] for name, group in WORKLOAD_GROUPS.items()},
    "scale": list(scale.SCALE_CASES),
}
TARGETS = (*SQL_TARGETS, "redis")


def parse_arguments() -> argparse.Namespace:
    groups = "\n".join(f"  {group}: {' '.join(names)}" for group, names in NAMES_BY_GROUP.items())
    parser = argparse.ArgumentParser(
        prog="make bench ARGS=",
        description=__doc__,
        epilog=f"workloads, by group:\n{groups}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add_argument = parser.add_argument
    add_argument(
        "workloads",
        nargs="*",
        default=["main", "resp"],
        help="workloads, groups or all (default: main resp)",
    )
    add_argument("--targets", default=",".join(TARGETS), help="default: %(default)s")
    add_argument(
        "--seconds", type=int, default=3, help="duration of each run (default: %(default)s)"
    )
    add_argument("--rounds", type=int, default=3, help="default: %(default)s")
    add_argument("--threads", type=int, default=1, help="pgbench threads (default: %(default)s)")
    add_argument(
        "--megabytes", type=int, default=1000, help="size of each stream (default: %(default)s)"
    )
    add_argument("--filter-keys", type=int, default=10_000_000, help="default: %(default)s")
    options = parser.parse_args()

    known_names = [*WORKLOADS, *scale.SCALE_CASES]
    groups = {**NAMES_BY_GROUP, "all": known_names}
    selected = [name for argument in options.workloads for name in groups.get(argument, [argument])]
    options.workloads = list(dict.fromkeys(selected))
    options.targets = options.targets.split(",")
    if unknown := {*options.workloads} - {*known_names} | {*options.targets} - {*TARGETS}:
        parser.error(f"unknown: {', '.join(sorted(unknown))}; --help lists the names")
    return options


def run_workload(
    testbed: Testbed, workload: Workload, target_name: str, options: argparse.Namespace
) -> Sample | str:
    """Returns the sample, or an error message if the run failed."""
    try:
        with testbed.start_target(target_name, workload) as target:
            return measure_workload(target, workload, options)
    except (RunFailed, AssertionError, RuntimeError, OSError, EOFError) as error:
        return " ".join(str(error).split())[:300] or repr(error)


def run_rounds(
    testbed: Testbed, workloads: list[Workload], options: argparse.Namespace
) -> dict[str, report.Results]:
    results = {
        workload.name: {name: [] for name in workload.targets if name in options.targets}
        for workload in workloads
    }
    for round_index in range(options.rounds):
        for workload in workloads:
            by_target = results[workload.name]
            # Alternating the order spreads any drift in machine speed over all targets.
            for name in reversed(by_target) if round_index % 2 else by_target:
                result = run_workload(testbed, workload, name, options)
                by_target[name].append(result)
                summary = result if isinstance(result, str) else f"{result.rate:,.0f}/s"
                print(
                    f"round {round_index + 1}, {workload.name}, {name}: {summary}", file=sys.stderr
                )
    return results


def describe_run(testbed: Testbed, options: argparse.Namespace) -> str:
    match = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    cpu_model = match[1] if match else os.uname().machine
    return (
        f"{len(os.sched_getaffinity(0))} cores of {cpu_model};"
        f" PostgreSQL {testbed.database.fetch_value('SHOW server_version')} with fsync off;"
        f" medians of {options.rounds} runs of {options.seconds} s"
    )


def main() -> int:
    options = parse_arguments()
    workloads = [WORKLOADS[name] for name in options.workloads if name in WORKLOADS]
    raise_file_limit()
    with Postgres(POSTGRES_SETTINGS) as postgres:
        testbed = Testbed(postgres)
        results = run_rounds(testbed, workloads, options)
        print(f"\n{describe_run(testbed, options)}\n")
        for workload in workloads:
            print(report.format_table(workload, results[workload.name]), end="\n\n")
        if goals := [line for w in workloads for line in report.format_goals(w, results[w.name])]:
            print("goals", *goals, "", sep="\n")
        for name in options.workloads:
            if name in scale.SCALE_CASES:
                print(f"{name}: {scale.SCALE_CASES[name](testbed, options)}", flush=True)
    seawall_results = [
        result for rounds in results.values() for result in rounds.get("seawall", [])
    ]
    return int(any(isinstance(result, str) for result in seawall_results))


if __name__ == "__main__":
    sys.exit(main())
