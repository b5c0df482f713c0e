"""A temporary Redis."""

import redis

from .process import Process


class Redis(Process):
    def __init__(self, *arguments: str, password: str | None = None) -> None:
        """`arguments` are further redis-server options, such as "--maxmemory", "1mb"."""
        super().__init__("redis")
        self.arguments = [*arguments, *(["--requirepass", password] if password else [])]
        self.url = f"redis://{f':{password}@' if password else ''}{self.host}:{self.port}"
        self.client = redis.Redis(self.host, self.port, password=password)

    def start(self) -> None:
        address = ["--bind", self.host, "--port", self.port]
        self.spawn(["redis-server", *address, "--save", "", *self.arguments])
        self.wait_for(self._is_ready, "it to answer PING")

    def list_entries(self, key: str = "*") -> list[bytes]:
        """The names of the entries stored for a key or pattern: "product:42", "product:*"."""
        return [name for name in self._list_keys(key) if not name.endswith(b":lock")]

    def list_locks(self, key: str = "*") -> list[bytes]:
        return [name for name in self._list_keys(key) if name.endswith(b":lock")]

    def _list_keys(self, key: str) -> list[bytes]:
        """Omits the nodes' coordination keys, which have a component that starts with #."""
        return [name for name in self.client.keys(f"seawall:*:{key}:*") if b":#" not in name]

    def _is_ready(self) -> bool:
        try:
            return self.client.ping()
        except (redis.ConnectionError, redis.BusyLoadingError):
            return False
