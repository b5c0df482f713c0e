"""Version 1 of the state file's format."""

import ctypes
import struct
from collections.abc import Iterable
from typing import NamedTuple

HEADER = b"seawall state 1\n"
CHECKSUM = struct.Struct("!Q")
TIME_AND_SIZE = struct.Struct("!QI")


class Record(NamedTuple):
    kind: bytes
    prefix: bytes
    last_used_at: int  # in microseconds since the Unix epoch
    request: bytes


def seal(records: bytes) -> bytes:
    """Adds the header and the checksum."""
    compute_hash = ctypes.CDLL("libxxhash.so.0").XXH3_64bits
    compute_hash.restype = ctypes.c_uint64
    return HEADER + records + CHECKSUM.pack(compute_hash(records, ctypes.c_size_t(len(records))))


def encode(records: Iterable[Record]) -> bytes:
    return seal(
        b"".join(
            kind + prefix + b"\0" + TIME_AND_SIZE.pack(last_used_at, len(request)) + request
            for kind, prefix, last_used_at, request in records
        )
    )


def decode(content: bytes) -> list[Record]:
    records, rest = [], content[len(HEADER) : -CHECKSUM.size]
    while rest:
        name, _, rest = rest.partition(b"\0")
        last_used_at, size = TIME_AND_SIZE.unpack_from(rest)
        rest = rest[TIME_AND_SIZE.size :]
        records.append(Record(name[:1], name[1:], last_used_at, rest[:size]))
        rest = rest[size:]
    return records
