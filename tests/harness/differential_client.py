"""Sends each request through a node and directly, and compares the two replies."""

import time
from collections.abc import Iterable

from . import wire
from .process import wait_until
from .seawall import Seawall

# A string is a simple Query.
Request = str | bytes


def frame_requests(requests: Iterable[Request]) -> list[bytes]:
    return [wire.query(item) if isinstance(item, str) else item for item in requests]


def _assert_same(messages: list[bytes], actual: wire.Reply, expected: wire.Reply) -> None:
    assert (
        actual == expected
    ), f"after {messages}\nSeawall sent\n{actual}PostgreSQL sent\n{expected}"


class DifferentialClient:
    """Every method sends its requests in one write, and fails if the two replies differ.

    Reads of `table` are counted at the database. Make changes through `proxied` or `direct` alone.
    """

    def __init__(
        self, node: Seawall, user: str = "app", table: str = "products", **startup: str
    ) -> None:
        self.node = node
        self.table = table
        self.proxied = node.wire(user, **startup)
        self.direct = node.database.wire(user, **startup)

    def assert_same_reply(self, *requests: Request, until: str = "") -> wire.Reply:
        messages = frame_requests(requests)
        actual = self.proxied.exchange(*messages, until=until)
        _assert_same(messages, actual, self.direct.exchange(*messages, until=until))
        return actual

    def run(self, *statements: str) -> None:
        """Sends each by itself. None may fail."""
        for sql in statements:
            assert self.assert_same_reply(sql).error is None, sql

    def exchange_and_count(self, *requests: Request) -> tuple[wire.Reply, int]:
        """The reply, and the number of SELECTs that PostgreSQL ran for it."""
        messages = frame_requests(requests)
        before = self.node.database.count_selects(self.table)
        actual = self.proxied.exchange(*messages)
        count = self.node.database.count_selects(self.table) - before
        _assert_same(messages, actual, self.direct.exchange(*messages))
        assert actual.error is None, actual.error
        return actual, count

    def is_hit(self, *requests: Request) -> bool:
        return self.exchange_and_count(*requests)[1] == 0

    def assert_cache_hit(self, *requests: Request) -> wire.Reply:
        """Repeats the requests until they are answered without the database."""
        wait_until(lambda: self.is_hit(*requests), f"a hit on {requests}", timeout=20)
        return self.assert_same_reply(*requests)

    def assert_relayed(self, *requests: Request) -> wire.Reply:
        """The requests reach the database every time."""
        for _ in range(3):
            reply, count = self.exchange_and_count(*requests)
            assert count > 0, f"{requests} was answered from cache"
        return reply

    def wait_until_same_reply(self, *requests: Request) -> wire.Reply:
        """After a direct write, the replies may differ only for requests sent within max_lag."""
        deadline = time.monotonic() + self.node.max_lag
        messages = frame_requests(requests)
        expected = self.direct.exchange(*messages)

        def has_caught_up() -> bool:
            is_past_deadline = time.monotonic() > deadline
            actual = self.proxied.exchange(*messages)
            if is_past_deadline:
                _assert_same(messages, actual, expected)
            return actual == expected

        wait_until(has_caught_up)
        return expected

    def assert_write_visible(self, write: str, *requests: Request) -> None:
        """The requests are cached, and their reply changes with a write through the node."""
        old = self.assert_cache_hit(*requests)
        self.proxied.run(write)
        assert self.assert_same_reply(*requests) != old, f"{write} changed nothing"

    def assert_reply_unchanged(self, *requests: Request) -> None:
        """Keeps comparing for twice max_lag, through whatever the node does in that time."""
        deadline = time.monotonic() + 2 * self.node.max_lag
        wait_until(lambda: self.assert_same_reply(*requests) and time.monotonic() > deadline)
