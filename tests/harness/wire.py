"""A PostgreSQL client that sends exactly the messages it is given.

    reply = client.exchange(parse("SELECT $1::int"), bind([7]), execute(), SYNC)
    assert reply.kinds == "12DCZ" and reply.rows == [(b"7",)]
"""

import base64
import functools
import hashlib
import hmac
import os
import re
import select
import socket
import ssl
import struct
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from .process import DEFAULT_TIMEOUT

PROTOCOL_3_0 = 3 << 16
CANCEL_REQUEST = 80877102
SSL_REQUEST = 80877103
TEXT, BINARY = 0, 1


def message(kind: str, body: bytes = b"") -> bytes:
    """Frames a message. Those that open a connection have the kind ""."""
    return kind.encode() + struct.pack("!i", len(body) + 4) + body


def string(text: str) -> bytes:
    return text.encode() + b"\0"


def _encode_array(code: str, items: Sequence[int]) -> bytes:
    return struct.pack(f"!H{len(items)}{code}", len(items), *items)


def _encode_parameter(value: object) -> bytes:
    if value is None:
        return struct.pack("!i", -1)
    data = value if isinstance(value, bytes) else str(value).encode()
    return struct.pack("!i", len(data)) + data


def startup(parameters: Mapping[str, str], version: int = PROTOCOL_3_0) -> bytes:
    pairs = b"".join(string(name) + string(value) for name, value in parameters.items())
    return message("", struct.pack("!i", version) + pairs + b"\0")


def query(sql: str) -> bytes:
    return message("Q", string(sql))


def parse(sql: str, name: str = "", types: Sequence[int] = ()) -> bytes:
    return message("P", string(name) + string(sql) + _encode_array("I", types))


def bind(
    values: Sequence[object] = (),
    statement: str = "",
    portal: str = "",
    formats: Sequence[int] = (),
    results: Sequence[int] = (),
) -> bytes:
    """Bytes are sent as they are, None as NULL, and anything else as its text."""
    parameters = struct.pack("!H", len(values)) + b"".join(map(_encode_parameter, values))
    names = string(portal) + string(statement)
    return message(
        "B", names + _encode_array("h", formats) + parameters + _encode_array("h", results)
    )


def describe_statement(name: str = "") -> bytes:
    return message("D", b"S" + string(name))


def describe_portal(name: str = "") -> bytes:
    return message("D", b"P" + string(name))


def execute(portal: str = "", limit: int = 0) -> bytes:
    return message("E", string(portal) + struct.pack("!i", limit))


def close_statement(name: str = "") -> bytes:
    return message("C", b"S" + string(name))


def close_portal(name: str = "") -> bytes:
    return message("C", b"P" + string(name))


def call(function: int, *arguments: int | bytes) -> bytes:
    """A fast-path call, in binary. An integer is sent as an int4."""
    values = [struct.pack("!i", item) if isinstance(item, int) else item for item in arguments]
    head = struct.pack("!IhhH", function, 1, BINARY, len(values))
    return message("F", head + b"".join(map(_encode_parameter, values)) + struct.pack("!h", BINARY))


def extended(sql: str, *values: object) -> list[bytes]:
    """One statement as libpq sends it, up to but not including the Sync."""
    return [parse(sql), bind(values), describe_portal(), execute()]


SYNC = message("S")
FLUSH = message("H")
TERMINATE = message("X")


# By the kind of a client's message, the kinds that end the reply to it.
_FINAL_REPLY_KINDS = {"P": "1E", "B": "2E", "D": "TnE", "E": "CIsE", "C": "3E"}
_FINAL_REPLY_KINDS |= dict.fromkeys("SQF", "Z")


class Message(NamedTuple):
    kind: str
    body: bytes


def _decode_columns(body: bytes) -> tuple[bytes | None, ...]:
    columns: list[bytes | None] = []
    start = 2
    while start < len(body):
        (size,) = struct.unpack_from("!i", body, start)
        start += 4
        end = start + max(size, 0)
        columns.append(None if size < 0 else body[start:end])
        start = end
    return tuple(columns)


class Reply(list[Message]):
    """Server messages in order. Two replies are equal when their bytes are."""

    def __str__(self) -> str:
        return "".join(f"    {item.kind} {item.body[:300]!r}\n" for item in self)

    def bodies(self, kind: str) -> list[bytes]:
        return [item.body for item in self if item.kind == kind]

    @property
    def kinds(self) -> str:
        return "".join(item.kind for item in self)

    @property
    def rows(self) -> list[tuple[bytes | None, ...]]:
        return [_decode_columns(body) for body in self.bodies("D")]

    @property
    def tags(self) -> list[str]:
        return [body[:-1].decode() for body in self.bodies("C")]

    @property
    def status(self) -> str:
        """The last transaction status: I, T or E."""
        return self.bodies("Z")[-1].decode()

    @property
    def error(self) -> dict[str, str] | None:
        """The fields of the first error: "C" is the SQLSTATE and "M" the message."""
        for body in self.bodies("E"):
            fields = body.decode(errors="replace").split("\0")
            return {field[0]: field[1:] for field in fields if field}
        return None

    @property
    def sqlstate(self) -> str | None:
        return self.error["C"] if self.error else None


@functools.cache
def _derive_salted_password(password: str, salt: str, iterations: int) -> bytes:
    return hashlib.pbkdf2_hmac("sha256", password.encode(), base64.b64decode(salt), iterations)


def _build_scram_final(password: str, first: str, challenge: str) -> bytes:
    fields = dict(field.split("=", 1) for field in challenge.split(","))
    salted = _derive_salted_password(password, fields["s"], int(fields["i"]))
    key = hmac.digest(salted, b"Client Key", "sha256")
    final = f"c=biws,r={fields['r']}"
    transcript = f"{first},{challenge},{final}".encode()
    signature = hmac.digest(hashlib.sha256(key).digest(), transcript, "sha256")
    proof = bytes(a ^ b for a, b in zip(key, signature))
    return f"{final},p=".encode() + base64.b64encode(proof)


def _build_md5_response(password: str, user: str, salt: bytes) -> bytes:
    stored = hashlib.md5((password + user).encode()).hexdigest()
    return string("md5" + hashlib.md5(stored.encode() + salt).hexdigest())


class Client:
    """Connects without sending anything. Reading from a closed connection raises EOFError."""

    def __init__(self, host: str, port: int) -> None:
        self.address = (host, port)
        self.socket = socket.create_connection(self.address, timeout=DEFAULT_TIMEOUT)
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.parameters: dict[str, str] = {}
        self.cancel_key = b""
        self._input = bytearray()
        self._skips_until_sync = False

    def __enter__(self) -> "Client":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self.socket.close()

    def start_tls(self, context: ssl.SSLContext, hostname: str = "localhost") -> bool:
        """Sends SSLRequest, and returns whether the server accepted it."""
        self.send(message("", struct.pack("!i", SSL_REQUEST)))
        if self.socket.recv(1) != b"S":
            return False
        self.socket = context.wrap_socket(self.socket, server_hostname=hostname)
        return True

    def log_in(self, password: str, parameters: Mapping[str, str]) -> Reply:
        """Answers cleartext, md5 and SCRAM challenges, up to ReadyForQuery or an error."""
        self.send(startup(parameters))
        first = "n=,r=" + base64.b64encode(os.urandom(18)).decode()
        reply = Reply()
        while True:
            reply += self.read_until("REZ")
            if reply[-1].kind != "R":
                return reply
            method, data = int.from_bytes(reply[-1].body[:4], "big"), reply[-1].body[4:]
            if method == 3:
                self.send(message("p", string(password)))
            elif method == 5:
                self.send(message("p", _build_md5_response(password, parameters["user"], data)))
            elif method == 10:
                self.send(message("p", string("SCRAM-SHA-256") + _encode_parameter("n,," + first)))
            elif method == 11:
                self.send(message("p", _build_scram_final(password, first, data.decode())))

    def send(self, *messages: bytes) -> None:
        self.socket.sendall(b"".join(messages))

    def read(self) -> Message:
        kind, size = struct.unpack("!ci", self._read_exactly(5))
        item = Message(kind.decode(), self._read_exactly(size - 4))
        if item.kind == "S":
            name, value, _ = item.body.decode().split("\0")
            self.parameters[name] = value
        elif item.kind == "E" and b"RRevalidateCachedQuery" in item.body:
            # A node raises this one itself, and cannot know the line in PostgreSQL's source.
            item = Message("E", re.sub(rb"\0Fplancache\.c\0L\d+", b"", item.body))
        elif item.kind == "K":
            self.cancel_key = item.body
        return item

    def read_until(self, kinds: str = "Z", count: int = 1) -> Reply:
        """Reads through the `count`th message of one of these kinds."""
        reply = Reply()
        while count:
            reply.append(self.read())
            count -= reply[-1].kind in kinds
        return reply

    def exchange(self, *messages: bytes, until: str = "") -> Reply:
        """Sends in one write. Reads the reply to each message, or up to a kind in `until`."""
        self.send(*messages)
        if until:
            return self.read_until(until)
        reply = Reply()
        for kind in (chr(item[0]) for item in messages):
            if kind in _FINAL_REPLY_KINDS and (kind == "S" or not self._skips_until_sync):
                reply += self.read_until(_FINAL_REPLY_KINDS[kind])
                self._skips_until_sync = reply[-1].kind == "E"
        return reply

    def query(self, sql: str) -> Reply:
        return self.exchange(query(sql))

    def run(self, *statements: str) -> Reply:
        """Sends each as its own Query and returns the last reply. An error raises."""
        for sql in statements:
            reply = self.query(sql)
            assert reply.error is None, f"{sql}: {reply.error}"
        return reply

    def is_silent(self) -> bool:
        """Whether nothing is waiting to be read."""
        poller = select.poll()
        poller.register(self.socket, select.POLLIN)
        return not self._input and not poller.poll(0)

    def cancel(self) -> None:
        with socket.create_connection(self.address, timeout=DEFAULT_TIMEOUT) as connection:
            connection.sendall(message("", struct.pack("!i", CANCEL_REQUEST) + self.cancel_key))
            connection.recv(1)

    def _read_exactly(self, size: int) -> bytes:
        while len(self._input) < size:
            if not (data := self.socket.recv(1 << 16)):
                raise EOFError("the server closed the connection")
            self._input += data
        data = bytes(self._input[:size])
        del self._input[:size]
        return data
