"""Runs the cmocka programs, then pytest. Prints the name of each failed test and one total.

A skipped test has failed.
"""

import argparse
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree

TESTS = Path(__file__).resolve().parent
UNIT_TIMEOUT = 300


class Results(NamedTuple):
    passed_count: int
    failed_names: list[str]


def summarize_run(runner: str, started: list[str], failed: set[str], status: int) -> Results:
    """A run with a nonzero exit `status` or with no tests has at least one failure."""
    passed_count = sum(name not in failed for name in started)
    if not failed and (status != 0 or not started):
        failed = {f"{runner} (exit status {status} after {len(started)} tests)"}
    return Results(passed_count, sorted(failed))


def run_unit(program: Path) -> Results:
    process = subprocess.run(
        ["timeout", str(UNIT_TIMEOUT), program],
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
    )

    def find_names(label: str) -> list[str]:
        names = re.findall(rf"\[ +{label} +\] (.+)", process.stdout)
        return [f"{program.name}::{name}" for name in names]

    started = find_names("RUN")
    failed = set(started) - set(find_names("OK"))
    results = summarize_run(program.name, started, failed, process.returncode)
    if results.failed_names:
        print(process.stdout)
    print(f"{program.name}: {results.passed_count} ok", flush=True)
    return results


def is_test_path(argument: str) -> bool:
    return Path(argument.partition("::")[0]).resolve().is_relative_to(TESTS)


def get_test_name(case: ElementTree.Element) -> str:
    return f"{case.get('file')}::{case.get('name')}"


def run_pytest(arguments: Sequence[str]) -> Results:
    with tempfile.TemporaryDirectory() as directory:
        report = Path(directory, "report.xml")
        command = [sys.executable, "-m", "pytest", "-q", "-rs", f"--junitxml={report}"]
        # Tests spend much of their time waiting.
        workers = f"--numprocesses={len(os.sched_getaffinity(0)) + 2}"
        default_paths = [] if any(map(is_test_path, arguments)) else [TESTS]
        status = subprocess.run([*command, workers, *arguments, *default_paths]).returncode
        cases = list(ElementTree.parse(report).iter("testcase")) if report.exists() else []
    failure_tags = {"failure", "error", "skipped"}
    failed = {get_test_name(case) for case in cases for child in case if child.tag in failure_tags}
    return summarize_run("pytest", list(map(get_test_name, cases)), failed, status)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other options go to pytest.")
    parser.add_argument("--unit", action="append", default=[], type=Path, help="a cmocka program")
    options, pytest_arguments = parser.parse_known_args()
    runs = [*map(run_unit, options.unit), run_pytest(pytest_arguments)]
    failed_names = [name for run in runs for name in run.failed_names]
    for name in failed_names:
        print(f"FAILED {name}")
    print(f"{sum(run.passed_count for run in runs)} passed, {len(failed_names)} failed")
    return int(bool(failed_names))


if __name__ == "__main__":
    sys.exit(main())
