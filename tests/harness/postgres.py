"""A temporary PostgreSQL cluster, ready for logical replication, with SCRAM logins."""

import contextlib
import functools
import itertools
import os
import re
import signal
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import psycopg

from .database import Database, is_idle
from .process import (
    HOST,
    PASSWORDS,
    Process,
    build_unprivileged_command,
    chown_to_server_user,
    run_checked,
)

SETTINGS = {
    "listen_addresses": HOST,
    "wal_level": "logical",
    "shared_preload_libraries": "pg_stat_statements",
    "max_connections": 500,
    "max_prepared_transactions": 10,
    "shared_buffers": "64MB",
    "fsync": "off",
    "autovacuum": "off",
    "timezone": "UTC",
}
HBA = ("local all all scram-sha-256", "host all all samehost scram-sha-256")


@functools.cache
def _find_bindir() -> Path:
    if configured := os.environ.get("PG_BINDIR"):
        return Path(configured)
    installed = [path.parent for path in Path("/usr/lib/postgresql").glob("*/bin/initdb")]
    if not installed:
        raise FileNotFoundError("no PostgreSQL server: install postgresql, or set PG_BINDIR")
    return max(installed, key=lambda path: float(path.parent.name))


def find_pg_program(name: str) -> str:
    """The path of psql, pgbench and the like: from PG_BINDIR, or the newest installed."""
    return str(_find_bindir() / name)


def get_pg_major_version() -> int:
    version_line = run_checked(find_pg_program("postgres"), "--version").stdout
    return int(re.search(r"\d+", version_line)[0])


class Postgres(Process):
    """Has the roles `postgres`, `app` and `seawall`. Its Unix socket is in `directory`."""

    stop_signal = signal.SIGINT
    orphan_signal = signal.SIGQUIT

    def __init__(
        self, settings: Mapping[str, object] | None = None, hba: Sequence[str] = ()
    ) -> None:
        """`hba` lines go before the default ones. Both arguments are read at each start."""
        super().__init__("postgres")
        self.data = chown_to_server_user(self.directory) / "data"
        self.settings = {**SETTINGS, **(settings or {})}
        self.hba = list(hba)
        self._database_numbers = itertools.count(1)
        self._admin: psycopg.Connection | None = None

    def write_file(self, name: str, content: str) -> Path:
        """A file that only the server can read, such as a TLS key."""
        path = self.directory / name
        path.write_text(content)
        path.chmod(0o600)
        return chown_to_server_user(path)

    def start(self) -> None:
        is_new = not self.data.exists()
        if is_new:
            self._run_initdb()
        self._write_config()
        self.spawn(build_unprivileged_command([find_pg_program("postgres"), "-D", self.data]))
        self.wait_for(self._is_ready, "it to accept logins")
        if is_new:
            self.sql(f"CREATE ROLE app LOGIN PASSWORD '{PASSWORDS['app']}'")
            self.sql(f"CREATE ROLE seawall LOGIN REPLICATION PASSWORD '{PASSWORDS['seawall']}'")
            self.sql("CREATE EXTENSION pg_stat_statements")

    def connect_as_admin(self) -> psycopg.Connection:
        """A superuser's connection to the `postgres` database, over the Unix socket."""
        return psycopg.connect(
            host=str(self.directory),
            port=self.port,
            dbname="postgres",
            user="postgres",
            autocommit=True,
        )

    def sql(self, statement: str, parameters: Sequence[object] | None = None) -> list[tuple]:
        if not is_idle(self._admin):
            self._admin = self.connect_as_admin()
        cursor = self._admin.execute(statement, parameters, prepare=False)
        return cursor.fetchall() if cursor.description else []

    def terminate(self, number: int) -> int | None:
        if self._admin:
            self._admin.close()
        return super().terminate(number)

    def configure(self, **settings: str) -> None:
        """Changes settings of the running server. New sessions have them on return."""
        self.settings.update(settings)
        self._write_config()
        loaded = "SELECT pg_conf_load_time()"
        before = self.sql(loaded)
        self.send_signal(signal.SIGHUP)
        self.wait_for(lambda: self.sql(loaded) != before, "the settings to be read")

    def create_standby(self) -> "Postgres":
        """A streaming replica of this server, not yet started."""
        replica = Postgres(self.settings, self.hba)
        source = [f"--host={self.directory}", f"--port={self.port}", "--username=postgres"]
        options = ["--write-recovery-conf", "--checkpoint=fast", "--no-sync", "--no-manifest"]
        command = [find_pg_program("pg_basebackup"), *source, *options, f"--pgdata={replica.data}"]
        subprocess.run(build_unprivileged_command(command), cwd=replica.directory, check=True)
        return replica

    @contextlib.contextmanager
    def stall_synchronous_commits(self) -> Iterator[None]:
        """Synchronous commits reach the change stream, but stay invisible until the block ends."""
        self.configure(synchronous_standby_names="nobody")
        try:
            # The setting takes effect only after the checkpointer has reloaded it.
            self.wait_for(self._does_commit_stall, "commits to wait for a standby")
            yield
        finally:
            self.configure(synchronous_standby_names="")

    def create_database(self, name: str | None = None) -> Database:
        return Database(self, name or f"test_{next(self._database_numbers)}")

    def _does_commit_stall(self) -> bool:
        """Commits a transaction, and ends its wait for a synchronous standby if it has one."""
        cancel_wait = """
            SELECT pg_cancel_backend(pid) FROM pg_stat_activity
            WHERE pid = %s AND wait_event = 'SyncRep'
        """
        with self.connect_as_admin() as connection:
            probe = connection.pgconn
            probe.send_query(b"SELECT pg_logical_emit_message(true, 'probe', '')")
            has_stalled = False
            while probe.is_busy():
                has_stalled |= bool(self.sql(cancel_wait, (probe.backend_pid,)))
                probe.consume_input()
            while probe.get_result():
                pass
            return has_stalled

    def _run_initdb(self) -> None:
        password = self.write_file("password", PASSWORDS["postgres"])
        options = ["--username=postgres", "--encoding=UTF8", "--locale=C.UTF-8", "--no-sync"]
        command = build_unprivileged_command(
            [find_pg_program("initdb"), *options, f"--pwfile={password}", self.data]
        )
        result = subprocess.run(command, cwd=self.directory, capture_output=True, text=True)
        if result.returncode != 0:
            raise RuntimeError(f"initdb failed:\n{result.stderr}")

    def _write_config(self) -> None:
        settings = {"port": self.port, "unix_socket_directories": self.directory, **self.settings}
        lines = [f"{name} = '{value}'\n" for name, value in settings.items()]
        (self.data / "postgresql.conf").write_text("".join(lines))
        # Only the directory's owner can reach the socket, so `trust` admits no other user.
        rules = ["local postgres,replication postgres trust", *self.hba, *HBA]
        (self.data / "pg_hba.conf").write_text("\n".join(rules) + "\n")

    def _is_ready(self) -> bool:
        try:
            self.connect_as_admin().close()
        except psycopg.OperationalError:
            return False
        return True
