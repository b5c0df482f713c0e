"""One database of a cluster, and PostgreSQL's own statistics for it."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

import psycopg
from psycopg.pq import TransactionStatus

from .endpoint import Endpoint
from .process import PASSWORDS, wait_until

if TYPE_CHECKING:
    from .postgres import Postgres

GRANTS = """
    GRANT ALL ON SCHEMA public TO app;
    ALTER DEFAULT PRIVILEGES GRANT USAGE ON SCHEMAS TO app;
    ALTER DEFAULT PRIVILEGES GRANT ALL ON TABLES TO app;
    ALTER DEFAULT PRIVILEGES GRANT ALL ON SEQUENCES TO app;
"""

# Leaves out the COPY that builds a Bloom filter.
SELECT_COUNT = r"""
    SELECT coalesce(sum(calls), 0)::bigint
    FROM pg_stat_statements
    WHERE dbid = (SELECT oid FROM pg_database WHERE datname = %s)
      AND userid = ANY (%s::text[]::regrole[])
      AND query ~ ('\m' || %s || '\M')
      AND query ~* '\mselect\M'
      AND query !~* '^\s*(copy|insert|update|delete|merge|create)\M'
"""
# A full pg_stat_statements evicts entries, which would lower the counts of a later test.
RESET_STATISTICS = "SELECT pg_stat_statements_reset(0, oid, 0) FROM pg_database WHERE datname = %s"


def is_idle(connection: psycopg.Connection | None) -> bool:
    """False for a connection that is closed, or that a test's timeout interrupted."""
    return bool(connection) and connection.info.transaction_status == TransactionStatus.IDLE


class Database(Endpoint):
    """`connect` and `wire` go straight to PostgreSQL. `app` may use whatever `sql` creates."""

    def __init__(self, server: "Postgres", name: str) -> None:
        super().__init__()
        self.server = server
        self.host = server.host
        self.port = server.port
        self.dbname = name
        self.roles = ["app"]
        self._admin: psycopg.Connection | None = None
        self._admin_server_pid = 0
        server.sql(f'CREATE DATABASE "{name}"')
        self.sql(GRANTS)

    def sql(self, statement: str, parameters: Sequence[object] | None = None) -> list[tuple]:
        """Runs statements directly, as the superuser."""
        if not is_idle(self._admin) or self._admin_server_pid != self.server.pid:
            self._admin = self.connect("postgres", prepare_threshold=None)
            self._admin_server_pid = self.server.pid
        cursor = self._admin.execute(statement, parameters)
        return cursor.fetchall() if cursor.description else []

    def fetch_value(self, statement: str, parameters: Sequence[object] | None = None) -> Any:
        return self.sql(statement, parameters)[0][0]

    def move_to(self, replica: "Postgres") -> None:
        """Points this object at the same database on a replica."""
        self.server, self.port = replica, replica.port

    def create_role(self, label: str) -> str:
        """A login with no privileges, dropped with the database. Returns its name."""
        name = f"{self.dbname}_{label}"
        PASSWORDS[name] = f"{label}-secret"
        self.sql(f"CREATE ROLE {name} LOGIN PASSWORD '{PASSWORDS[name]}'")
        self.roles.append(name)
        return name

    def count_selects(self, table: str, role: str | None = None) -> int:
        """How many SELECTs of `table` PostgreSQL has finished for `roles`, loaded or relayed."""
        return self.server.sql(SELECT_COUNT, (self.dbname, [role] if role else self.roles, table))[
            0
        ][0]

    def count_selects_during(self, table: str, action: Callable[[], object]) -> int:
        """Calls `action`, and returns by how much `count_selects` grew."""
        before = self.count_selects(table)
        action()
        return self.count_selects(table) - before

    def list_wal_sender_pids(self) -> list[int]:
        """The process ids of the WAL senders that are streaming this database's changes."""
        rows = self.server.sql(
            "SELECT pid FROM pg_replication_slots JOIN pg_stat_replication ON pid = active_pid"
            " WHERE database = %s AND state IN ('catchup', 'streaming')",
            (self.dbname,),
        )
        return [pid for (pid,) in rows]

    def terminate_internal_backends(self) -> None:
        """Terminates the nodes' internal connections, and none of their clients' connections."""
        self.server.sql(
            "SELECT pg_terminate_backend(pid) FROM pg_stat_activity"
            " WHERE datname = %s AND application_name LIKE 'seawall %%'",
            (self.dbname,),
        )

    @contextlib.contextmanager
    def lock_table(self, table: str) -> Iterator[psycopg.Connection]:
        """Blocks every query of `table` until the block ends."""
        with self.connect("postgres", autocommit=False) as connection:
            connection.execute(f"LOCK TABLE {table} IN ACCESS EXCLUSIVE MODE")
            yield connection

    def count_blocked_queries(self, table: str) -> int:
        """How many queries are waiting for a lock on `table`."""
        return self.fetch_value(
            "SELECT count(*) FROM pg_locks JOIN pg_database ON oid = database"
            " WHERE datname = current_database() AND relation = %s::regclass AND NOT granted",
            (table,),
        )

    def drop(self) -> None:
        self.close_clients()
        slots = "SELECT active_pid FROM pg_replication_slots WHERE database = %s AND temporary"
        wait_until(
            lambda: not self.server.sql(slots, (self.dbname,)), "temporary slots to be dropped"
        )
        self.server.sql(RESET_STATISTICS, (self.dbname,))
        self.server.sql(f'DROP DATABASE "{self.dbname}" WITH (FORCE)')
        for role in self.roles[1:]:
            self.server.sql(f"DROP ROLE {role}")
