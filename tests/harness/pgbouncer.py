"""A temporary PgBouncer, in transaction mode by default."""

import os
import shutil
import signal

from .endpoint import Endpoint
from .process import PASSWORDS, Process, chown_to_server_user, build_unprivileged_command


class PgBouncer(Process, Endpoint):
    stop_signal = signal.SIGKILL

    def __init__(self, upstream: Endpoint, **options: object) -> None:
        Process.__init__(self, "pgbouncer")
        Endpoint.__init__(self)
        self.dbname = upstream.dbname
        self.upstream = upstream
        self.options = {
            "listen_addr": self.host,
            "listen_port": self.port,
            "unix_socket_dir": "",
            "auth_type": "scram-sha-256",
            "auth_file": "users",
            "pool_mode": "transaction",
            **options,
        }

    def start(self) -> None:
        lines = [
            "[databases]",
            f"{self.dbname} = host={self.upstream.host} port={self.upstream.port}",
            "[pgbouncer]",
            *(f"{name} = {value}" for name, value in self.options.items()),
        ]
        users = [f'"{user}" "{PASSWORDS[user]}"' for user in ("app", "seawall")]
        files = {"pgbouncer.ini": "\n".join(lines), "users": "\n".join(users)}
        for name, content in files.items():
            (self.directory / name).write_text(content + "\n")
            chown_to_server_user(self.directory / name)
        chown_to_server_user(self.directory)
        program = shutil.which("pgbouncer", path=f"{os.environ['PATH']}:/usr/sbin")
        self.spawn(build_unprivileged_command([program or "pgbouncer", "pgbouncer.ini"]))
        self.wait_for_port()

    def stop(self) -> None:
        self.close_clients()
        super().stop()
