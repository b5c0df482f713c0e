"""Runs the consistency checker with reloads, connection churn and faults, but no node restarts.

Exits 1 on a violation, a client error, or growth in a node's memory or file descriptors.
"""

import sys

from consistency.checker import parse_arguments, run_checker

from .usage import UsageMonitor


def main() -> int:
    options = parse_arguments(
        "soak",
        __doc__,
        seconds=20 * 60,
        reads=sys.maxsize,
        nodes=2,
        readers=1,
        visitors=1,
        fault_interval=1,
        excluded="restart-node",
    )
    monitor = UsageMonitor()
    is_consistent = run_checker(options, monitor.record_sample)
    return int(not monitor.report_growth() or not is_consistent)


sys.exit(main())
