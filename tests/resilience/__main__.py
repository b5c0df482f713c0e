"""Runs each failure scenario against real servers, first without Seawall and then with it.

Queries are counted at PostgreSQL. The exit status is 1 if Seawall misses a goal.
"""

import argparse
import sys

from bench.resource_usage import compute_percentile
from harness import Postgres, raise_file_limit

from .load_generator import LoadResult
from .scenarios import FULL_SCALE, SCENARIOS, SCHEMA

POSTGRES_SETTINGS = {"shared_buffers": "512MB", "max_wal_size": "8GB", "checkpoint_timeout": "1h"}
ROW_FORMAT = "{:<15}{:<9}{:>9}{:>10}{:>14}{:>8}{:>10}"


def parse_arguments() -> list[str]:
    parser = argparse.ArgumentParser(
        prog="make drill ARGS=",
        description=__doc__,
        epilog="\n".join(f"  {name:<15}{scenario.__doc__}" for name, scenario in SCENARIOS.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("scenarios", nargs="*", default=list(SCENARIOS), help="default: all")
    names = parser.parse_args().scenarios
    if unknown := {*names} - {*SCENARIOS}:
        parser.error(f"unknown: {', '.join(sorted(unknown))}; --help lists the names")
    return names


def format_row(name: str, target: str, result: LoadResult) -> str:
    counts = len(result.keys), result.query_count, result.peak_concurrency, len(result.failed_keys)
    p99 = 1000 * compute_percentile(result.latencies, 0.99)
    return ROW_FORMAT.format(name, target, *(f"{count:,}" for count in counts), f"{p99:,.1f}")


def main() -> int:
    names = parse_arguments()
    raise_file_limit()
    goal_lines, has_missed_goal = [], False
    with Postgres(POSTGRES_SETTINGS) as postgres:
        database = postgres.create_database()
        database.sql(SCHEMA.format(rows=FULL_SCALE.row_count))
        print(
            f"{FULL_SCALE.client_count} clients, {FULL_SCALE.rate:,} reads a second,"
            f" {FULL_SCALE.row_count:,} rows\n"
        )
        print(ROW_FORMAT.format("", "", "reads", "queries", "peak at once", "errors", "p99 ms"))
        for name in names:
            result, _ = SCENARIOS[name](database, FULL_SCALE).run(with_seawall=False)
            print(format_row(name, "direct", result), flush=True)
            result, goals = SCENARIOS[name](database, FULL_SCALE).run(with_seawall=True)
            print(format_row("", "seawall", result), flush=True)
            goal_lines += [
                f"{name:<15}{'met' if goal.is_met else 'MISSED':<9}{goal.text}" for goal in goals
            ]
            has_missed_goal |= not all(goal.is_met for goal in goals)
    print("", *goal_lines, sep="\n")
    return int(has_missed_goal)


if __name__ == "__main__":
    sys.exit(main())
