"""Reads of the sample schema through several nodes, and a fake peer on their pub/sub channel."""

import itertools
import os
import struct
import time
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from .cipher import Cipher
from .database import Database
from .process import DEFAULT_TIMEOUT, wait_until
from .redis_server import Redis
from .seawall import Seawall


def get_expected_names(keys: Iterable[int]) -> list[str]:
    return [f"product {key}" for key in keys]


def read_product_names(node: Seawall, keys: Iterable[int]) -> list[str]:
    with node.wire() as client:
        replies = [client.run(f"SELECT name FROM products WHERE id = {key}") for key in keys]
    return [name.decode() for reply in replies for (name,) in reply.rows]


def count_loads(nodes: Sequence[Seawall], keys: Sequence[int]) -> int:
    """Reads unchanged products through each node, and returns the number of loads."""
    before = nodes[0].database.count_selects("products")
    for node in nodes:
        assert read_product_names(node, keys) == get_expected_names(keys)
    return nodes[0].database.count_selects("products") - before


def wait_for_lock_release(redis: Redis) -> None:
    """A node answers its client first, then stores the entry, then releases the lock."""
    wait_until(lambda: not redis.list_locks(), "entries to be stored")


class PeerMessage(NamedTuple):
    kind: bytes
    sender_id: bytes
    token: int
    body: bytes


class PeerChannel:
    """Implements version 2 of the peer messages."""

    HEADER = struct.Struct(">Bc8sQQQ")
    SLOT_OF_ALL = 3 << 16
    TOKEN = 7

    def __init__(self, redis: Redis, database: Database, secret: bytes | None = None) -> None:
        """`secret` replaces the cache secret of `database`."""
        self.redis = redis
        (self.name,) = wait_until(redis.client.pubsub_channels, "a node to subscribe")
        with database.connect("seawall") as connection:
            (stored_secret,) = connection.execute("SELECT seawall.read_cache_secret()").fetchone()
        self.secret = secret or stored_secret
        self.cipher = Cipher(self.secret, bytes.fromhex(self.name.split(b":")[1].decode()))
        self._node_id = os.urandom(8)
        self._sequence_numbers = itertools.count(1)
        self._published: set[bytes] = set()
        self._subscription = redis.client.pubsub()
        self._subscription.subscribe(self.name)
        self._subscription.get_message(timeout=DEFAULT_TIMEOUT)

    @classmethod
    def encode_purge_of_all(cls) -> bytes:
        return struct.pack(">IQ", cls.SLOT_OF_ALL, time.time_ns() // 1000)

    def encode(
        self, kind: bytes, body: bytes = b"", token: int = TOKEN, version: int = 2, age: int = 0
    ) -> bytes:
        """`age` is in seconds."""
        sent_at = time.time_ns() // 1000 - age * 1_000_000
        origin = self._node_id, next(self._sequence_numbers), sent_at
        header = self.HEADER.pack(version, kind, *origin, token)
        return self.cipher.encrypt(b"M", header + body) + bytes(8)

    def publish(self, message: bytes) -> None:
        self._published.add(message)
        self.redis.client.publish(self.name, message)

    def receive(self, kind: bytes) -> PeerMessage:
        """Returns the next message of this kind from a node."""
        deadline = time.monotonic() + DEFAULT_TIMEOUT
        while (timeout := deadline - time.monotonic()) > 0:
            if message := self._poll_message(kind, timeout):
                return message
        raise TimeoutError(f"no message of kind {kind}")

    def discover_nodes(self, nodes: int = 1) -> list[bytes]:
        """Returns the nodes' ids, once they have read every message published earlier."""
        self.publish(self.encode(b"W"))
        ids = []
        while len(ids) < nodes:
            message = self.receive(b"D")
            if message.token == self.TOKEN:
                ids.append(message.sender_id)
        return ids

    def fetch_state_snapshot(self) -> bytes:
        self.publish(self.encode(b"F", self.discover_nodes()[0]))
        key = self._build_chunk_key(self.TOKEN)
        chunk = wait_until(lambda: self.redis.client.get(key), "the state snapshot")
        return self.cipher.decrypt(b"S", chunk, key)

    def offer_state_snapshot(
        self,
        build_snapshot: Callable[[int], bytes],
        is_done: Callable[[], bool],
        bound_token: int = 0,
    ) -> None:
        """Answers each request with `build_snapshot` of its sender's start LSN.

        The chunk is authenticated for `bound_token`, by default for the request's token.
        """
        while not is_done():
            # A peer on the roster keeps the node requesting.
            self.redis.client.zadd(self.name + b"live", {"peer": int(time.time())})
            request = self._poll_message(b"W", timeout=0.02)
            if request and request.body:
                _, start_lsn = struct.unpack_from(">QQ", request.body)
                bound_key = self._build_chunk_key(bound_token or request.token)
                chunk = self.cipher.encrypt(b"S", build_snapshot(start_lsn), bound_key)
                self.redis.client.set(self._build_chunk_key(request.token), chunk)
                self.publish(self.encode(b"O", token=request.token))

    def wait_for_hot_key_count(self, reads: int) -> None:
        """Waits until the nodes have published a count of `reads` for one key."""
        counts: dict[bytes, int] = {}
        while max(counts.values(), default=0) < reads:
            for key, count, _ in struct.iter_unpack(">5sH3s", self.receive(b"H").body):
                counts[key] = counts.get(key, 0) + count

    def _poll_message(self, expected_kind: bytes, timeout: float) -> PeerMessage | None:
        published = self._subscription.get_message(timeout=timeout)
        if not published or published["data"] in self._published:
            return None
        plaintext = self.cipher.decrypt(b"M", published["data"][:-8])
        _, kind, sender_id, _, _, token = self.HEADER.unpack_from(plaintext)
        message = PeerMessage(kind, sender_id, token, plaintext[self.HEADER.size :])
        return message if kind == expected_kind else None

    def _build_chunk_key(self, token: int) -> bytes:
        return self.name + b"stamps:%016x:0" % token
