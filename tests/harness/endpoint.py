"""Connection methods, the same for a database and for any proxy in front of it."""

from typing import Any

import psycopg
from psycopg.conninfo import make_conninfo

from . import wire
from .process import PASSWORDS


class Endpoint:
    host: str
    port: int
    dbname: str

    def __init__(self) -> None:
        self._clients: list[psycopg.Connection | wire.Client] = []

    def get_login_options(self, user: str = "app", **overrides: object) -> dict[str, Any]:
        """libpq keywords. A role that the harness did not create needs `password=`."""
        address = {"host": self.host, "port": self.port, "dbname": self.dbname}
        return {**address, "user": user, "password": PASSWORDS.get(user), **overrides}

    def conninfo(self, user: str = "app", **overrides: object) -> str:
        return make_conninfo(**self.get_login_options(user, **overrides))

    def get_environment(self, user: str = "app") -> dict[str, str]:
        """The login as PG* variables, for psql, pgbench and driver scripts."""
        return {
            "PGHOST": self.host,
            "PGPORT": str(self.port),
            "PGDATABASE": self.dbname,
            "PGUSER": user,
            "PGPASSWORD": PASSWORDS[user],
        }

    def connect(self, user: str = "app", **options: Any) -> psycopg.Connection:
        """A psycopg connection, in autocommit by default, closed with its server."""
        connection = psycopg.connect(
            **self.get_login_options(user, **{"autocommit": True, **options})
        )
        self._clients.append(connection)
        return connection

    def wire(self, user: str = "app", password: str | None = None, **startup: str) -> wire.Client:
        """A logged-in scripted client, closed with its server."""
        client = wire.Client(self.host, self.port)
        self._clients.append(client)
        startup = {"user": user, "database": self.dbname, **startup}
        reply = client.log_in(PASSWORDS.get(user, "") if password is None else password, startup)
        if reply.error:
            raise ConnectionError(f"login refused: {reply.error}")
        return client

    def close_clients(self) -> None:
        while self._clients:
            self._clients.pop().close()
