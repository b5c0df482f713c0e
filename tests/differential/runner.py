"""Runs a sequence directly, then through a node with a cold cache and with a warm cache."""

import itertools

from harness import Seawall, wire
from harness.endpoint import Endpoint

from .sequences import KEYS, WRITES, Step, split_into_batches

# Writing every row that the sequences read also invalidates every entry that contains one.
RESET_SQL = f"""
    DELETE FROM products WHERE id IN ({', '.join(map(str, KEYS))});
    UPDATE categories SET name = 'category ' || id;
    INSERT INTO products SELECT n, 'product ' || n, n % 5 + 1 FROM unnest(ARRAY[1, 2, 42]) AS n;
"""


class SequenceRunner:
    def __init__(self, node: Seawall) -> None:
        self.node = node
        self.reset_client = node.wire()

    def find_difference(self, steps: list[Step], timeout: float) -> str | None:
        """Describes the first reply that differs from PostgreSQL's, or returns None.

        No reply within `timeout` seconds counts as a difference.
        """
        has_writes = any(sql in WRITES for step in steps for sql in step.arguments[:1])
        self.reset_client.run(RESET_SQL)
        expected = self._run_sequence(self.node.database, steps, timeout)
        for cache_state in ("cold", "warm"):
            if has_writes:
                self.reset_client.run(RESET_SQL)
            actual = self._run_sequence(self.node, steps, timeout)
            if actual != expected:
                return f"With a {cache_state} cache:\n{_format_difference(steps, actual, expected)}"
        return None

    @staticmethod
    def _run_sequence(
        endpoint: Endpoint, steps: list[Step], timeout: float
    ) -> list[wire.Reply | str]:
        replies: list[wire.Reply | str] = []
        with endpoint.wire() as client:
            client.socket.settimeout(timeout)
            try:
                for batch in split_into_batches(steps):
                    replies.append(client.exchange(*(step.encode() for step in batch)))
            except (OSError, EOFError) as error:
                replies.append(f"    {error!r}\n")
        return replies


def _format_difference(steps: list[Step], actual: list, expected: list) -> str:
    lines = []
    for batch, actual_reply, expected_reply in itertools.zip_longest(
        split_into_batches(steps), actual, expected
    ):
        lines.append(f"  [{', '.join(map(str, batch))}]\n")
        if actual_reply != expected_reply:
            break
    return (
        f"{''.join(lines)}Seawall replied to the last batch with\n{actual_reply}"
        f"and PostgreSQL with\n{expected_reply}"
    )
