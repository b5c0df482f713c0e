"""A node warms its cache from a state file that Seawall 0.1.0 wrote.

state-0.1.0.bin is the unedited output of that release on PostgreSQL 15. It was made with

    SEAWALL=/path/to/0.1.0/seawall PYTHONPATH=tests python3 THIS_FILE
"""

import collections
import shutil
from pathlib import Path

import pytest

from harness import LONG_TIMEOUT_OPTIONS, Postgres, Seawall, state_file, wire

FIXTURE = Path(__file__).resolve().with_name("state-0.1.0.bin")
YEAR = 365 * 86400 * 1_000_000
TABLES = ("listed", "refreshed", "popular")
SCHEMA = "".join(
    f"CREATE TABLE {table} (id int PRIMARY KEY, name text);"
    f"INSERT INTO {table} SELECT n, 'row ' || n FROM generate_series(1, 9) AS n;"
    for table in TABLES
)
# S and R records expire by wall-clock time, except under `refresh` with `ttl = never`.
PREFIXES = """
    [defaults]
    ttl = never

    [prefix listed]
    table = listed
    key = id
    refresh = 1d
    warm_keys = 3, 4, 5

    [prefix refreshed]
    table = refreshed
    key = id
    refresh = 1d

    [prefix popular]
    table = popular
    key = id
    hot = 5/1m
"""
# For each prefix, one record is of a simple Query and one of a Bind.
RECORD_COUNTS = {(b"S", b"listed"): 2, (b"R", b"refreshed"): 2, (b"H", b"popular"): 2}


def build_simple_read(table, key):
    return [wire.query(f"SELECT * FROM {table} WHERE id = {key}")]


def build_extended_read(table, key):
    return [*wire.extended(f"SELECT name FROM {table} WHERE id = $1", key), wire.SYNC]


def build_recorded_reads(table):
    return [*build_simple_read(table, 1), *build_extended_read(table, 2)]


def count_records(path):
    records = state_file.decode(path.read_bytes())
    return collections.Counter((record.kind, record.prefix) for record in records)


def write_fixture():
    with Postgres() as postgres:
        database = postgres.create_database()
        database.sql(SCHEMA)
        with Seawall(database, PREFIXES, state_file=FIXTURE, **LONG_TIMEOUT_OPTIONS) as node:
            client = node.wire()
            for table in TABLES * 20:
                client.exchange(*build_recorded_reads(table))


@pytest.mark.parametrize("added_age", [0, 20 * YEAR], ids=["unedited", "20 years older"])
def test_every_record_of_0_1_0_is_restored_and_warmed(db, seawall, tmp_path, added_age):
    db.sql(SCHEMA)
    path = Path(shutil.copy(FIXTURE, tmp_path))
    assert count_records(path) == RECORD_COUNTS
    if added_age:
        records = state_file.decode(path.read_bytes())
        aged = [record._replace(last_used_at=record.last_used_at - added_age) for record in records]
        path.write_bytes(state_file.encode(aged))

    node = seawall(PREFIXES, redis=None, state_file=path, **LONG_TIMEOUT_OPTIONS)

    expected_loads = {"listed": 2 * 3, "refreshed": 2, "popular": 2}
    assert {table: db.count_selects(table) for table in TABLES} == expected_loads

    reads = [*build_recorded_reads("refreshed"), *build_recorded_reads("popular")]
    for key in (3, 4, 5):
        reads += [*build_simple_read("listed", key), *build_extended_read("listed", key)]
    reply = node.wire().exchange(*reads)
    assert {table: db.count_selects(table) for table in TABLES} == expected_loads
    assert reply == db.wire().exchange(*reads)

    path.unlink()
    node.stop()
    assert count_records(path) == RECORD_COUNTS


if __name__ == "__main__":
    FIXTURE.unlink(missing_ok=True)
    write_fixture()
