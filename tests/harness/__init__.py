"""Temporary servers and a scripted client, shared by the tests, the demo and the benchmark."""

from . import state_file, wire
from .database import Database
from .pgbouncer import PgBouncer
from .postgres import Postgres, find_pg_program
from .process import (
    PASSWORDS,
    Process,
    allocate_port,
    suspend_processes,
    raise_file_limit,
    repeat_in_background,
    run_checked,
    wait_until,
)
from .redis_server import Redis
from .seawall import (
    SHORT_LAG_OPTIONS,
    LONG_TIMEOUT_OPTIONS,
    RESP_PASSWORD,
    Seawall,
    build_resp_section,
    run_seawall,
)
from .differential_client import DifferentialClient

__all__ = [
    "Database",
    "DifferentialClient",
    "LONG_TIMEOUT_OPTIONS",
    "PASSWORDS",
    "PgBouncer",
    "Postgres",
    "Process",
    "RESP_PASSWORD",
    "Redis",
    "SHORT_LAG_OPTIONS",
    "Seawall",
    "allocate_port",
    "build_resp_section",
    "find_pg_program",
    "raise_file_limit",
    "repeat_in_background",
    "run_checked",
    "run_seawall",
    "state_file",
    "suspend_processes",
    "wait_until",
    "wire",
]
