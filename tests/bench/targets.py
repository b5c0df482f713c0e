"""The servers under comparison. Each runs only while it is measured, to avoid interference."""

import contextlib
import dataclasses
import os
import shutil
import signal
from collections.abc import Iterator
from pathlib import Path

from harness import PASSWORDS, Database, PgBouncer, Postgres, Process, Redis, Seawall, allocate_port
from harness.certificates import CertificateAuthority
from harness.endpoint import Endpoint
from harness.process import build_unprivileged_command, chown_to_server_user
from harness.seawall import RESP_PASSWORD, ROOT, build_resp_section

from .tables import Tables
from .workloads import Workload

POSTGRES_SETTINGS = {
    "shared_preload_libraries": "",
    "shared_buffers": "1GB",
    "max_connections": 2100,
    "max_wal_size": "8GB",
    "checkpoint_timeout": "1h",
}


class NullServer(Process, Endpoint):
    """The target "floor": null_server.c."""

    def __init__(self, worker_count: int) -> None:
        Process.__init__(self, "null_server")
        Endpoint.__init__(self)
        self.dbname = "floor"
        self.worker_count = worker_count

    def start(self) -> None:
        program = os.environ.get("NULL_SERVER", ROOT / "build/tests/bench/null_server")
        self.spawn([program, self.port, self.worker_count])
        self.wait_for_port()


class Pgpool(Process, Endpoint):
    """Pgpool-II with its query cache in shared memory."""

    stop_signal = signal.SIGINT
    orphan_signal = signal.SIGQUIT

    def __init__(self, database: Database, client_count: int) -> None:
        Process.__init__(self, "pgpool")
        Endpoint.__init__(self)
        self.dbname = database.dbname
        self.options = {
            "backend_clustering_mode": "raw",
            "backend_hostname0": database.host,
            "backend_port0": database.port,
            "listen_addresses": self.host,
            "port": self.port,
            "pcp_listen_addresses": "",
            "num_init_children": client_count + 2,
            "memory_cache_enabled": "on",
            "memqcache_total_size": "256MB",
            "memqcache_oiddir": self.directory / "oids",
            "pool_passwd": self.directory / "passwords",
            "pid_file_name": self.directory / "pid",
            "log_min_messages": "warning",
            # Version 4.4 renamed socket_dir. Each version ignores the other's name.
            **dict.fromkeys(
                ["socket_dir", "unix_socket_directories", "pcp_socket_dir", "logdir"],
                self.directory,
            ),
        }

    def start(self) -> None:
        files = {
            "pgpool.conf": "".join(f"{name} = '{value}'\n" for name, value in self.options.items()),
            "passwords": f"app:TEXT{PASSWORDS['app']}\n",
            "pcp.conf": "",
        }
        for name, content in files.items():
            (self.directory / name).write_text(content)
            chown_to_server_user(self.directory / name)
        chown_to_server_user(self.directory)
        program = shutil.which("pgpool", path=f"{os.environ['PATH']}:/usr/sbin") or "pgpool"
        config_arguments = ["-f", self.directory / "pgpool.conf", "-F", self.directory / "pcp.conf"]
        self.spawn(build_unprivileged_command([program, "--dont-detach", *config_arguments]))
        self.wait_for_port()


@dataclasses.dataclass
class Target:
    """The endpoint that clients connect to, and the processes whose CPU time is measured."""

    endpoint: Endpoint | None
    servers: list[Process]
    resp_port: int | None = None


class Testbed:
    """One PostgreSQL server, in front of which any target can be started."""

    def __init__(self, postgres: Postgres) -> None:
        self.postgres = postgres
        self.database = postgres.create_database("bench")
        self.tables = Tables(self.database)
        self.certificate, self.key = self._issue_certificate()
        postgres.configure(ssl="on", ssl_cert_file=self.certificate, ssl_key_file=self.key)

    @contextlib.contextmanager
    def start_target(self, name: str, workload: Workload) -> Iterator[Target]:
        self.tables.ensure_created(*workload.tables)
        with contextlib.ExitStack() as stack:
            yield getattr(self, f"_start_{name}")(stack, workload)

    def create_node(self, sections: str, redis: Redis | None, **options: object) -> Seawall:
        conninfo = self.database.conninfo("seawall", sslmode="disable")
        return Seawall(
            self.database, sections, redis, postgres=conninfo, **{"workers": None, **options}
        )

    def _start_direct(self, stack: contextlib.ExitStack, workload: Workload) -> Target:
        return Target(self.database, [self.postgres])

    def _start_seawall(self, stack: contextlib.ExitStack, workload: Workload) -> Target:
        sections, options, port = workload.sections, dict(workload.options), None
        if workload.tls:
            options.update(tls_certificate=self.certificate, tls_key=self.key)
        if workload.tool == "redis-benchmark":
            port = allocate_port()
            sections += build_resp_section(port)
        redis = stack.enter_context(Redis())
        node = stack.enter_context(self.create_node(sections, redis, **options))
        return Target(node, [node, redis, self.postgres], port)

    def _start_pgbouncer(self, stack: contextlib.ExitStack, workload: Workload) -> Target:
        # Before version 1.21, only session pooling works with prepared statements.
        options = {
            "pool_mode": "session",
            "default_pool_size": workload.client_count + 1,
            "max_client_conn": workload.client_count + 10,
            "server_tls_sslmode": "disable",
            "log_connections": 0,
            "log_disconnections": 0,
        }
        if workload.tls:
            options.update(
                client_tls_sslmode="require",
                client_tls_cert_file=self.certificate,
                client_tls_key_file=self.key,
            )
        pooler = stack.enter_context(PgBouncer(self.database, **options))
        return Target(pooler, [pooler, self.postgres])

    def _start_pgpool(self, stack: contextlib.ExitStack, workload: Workload) -> Target:
        pooler = stack.enter_context(Pgpool(self.database, workload.client_count))
        return Target(pooler, [pooler, self.postgres])

    def _start_floor(self, stack: contextlib.ExitStack, workload: Workload) -> Target:
        worker_count = workload.options.get("workers", max(len(os.sched_getaffinity(0)) - 1, 1))
        server = stack.enter_context(NullServer(worker_count))
        return Target(server, [server])

    def _start_redis(self, stack: contextlib.ExitStack, workload: Workload) -> Target:
        redis = stack.enter_context(Redis(password=RESP_PASSWORD))
        rows = self.database.sql("SELECT id, row_to_json(items)::text FROM items")
        redis.client.mset({f"items:{key:012}": row for key, row in rows})
        return Target(None, [redis], redis.port)

    def _issue_certificate(self) -> list[Path]:
        paths = CertificateAuthority(self.postgres.directory).issue("localhost")
        return [chown_to_server_user(path) for path in paths]
