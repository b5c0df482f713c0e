"""Runs writers and readers against real nodes while injecting faults, and checks every read.

Exits 1 if a read violated its prefix's consistency level, or a client got an error while every
server was up.
"""

import sys

from .checker import parse_arguments, run_checker

sys.exit(not run_checker(parse_arguments("history", __doc__)))
