"""Applications change their port and nothing else: the rows are right, and reads are hits."""

import os
import struct
import sys

import pytest

from harness import LONG_TIMEOUT_OPTIONS, PgBouncer, run_checked, wire
from harness.seawall import ROOT
from harness.wire import BINARY, SYNC, TEXT

PROGRAMS = ROOT / "tests/drivers"
JAVA = ["java", "-XX:TieredStopAtLevel=1", "-cp", "/usr/share/java/postgresql.jar"]
DRIVERS = {
    "psycopg2": ([sys.executable], "with_psycopg2.py", ["transaction", "autocommit"]),
    "psycopg": (
        [sys.executable],
        "with_psycopg.py",
        ["commit", "rollback", "autocommit", "pipeline"],
    ),
    "asyncpg": ([sys.executable], "with_asyncpg.py", ["connection", "pool"]),
    "sqlalchemy": ([sys.executable], "with_sqlalchemy.py", ["psycopg2", "asyncpg"]),
    "django": ([sys.executable], "with_django.py", ["autocommit", "atomic"]),
    "jdbc": (JAVA, "WithJdbc.java", ["autocommit", "read-only"]),
    "activerecord": (["ruby"], "with_activerecord.rb", ["find_by", "where"]),
    "pdo": (["php"], "with_pdo.php", ["native", "emulated"]),
    "node-postgres": (["node"], "with_node_postgres.mjs", ["unnamed", "named"]),
}

PRODUCTS = """
    CREATE TABLE products (id int PRIMARY KEY, name text NOT NULL, price numeric(8, 2) NOT NULL);
    INSERT INTO products SELECT n, 'café ' || n, n + 0.25 FROM generate_series(1, 100) AS n;
"""
KEYS = [7, 42, 99, 5000]
# Long enough for every driver to switch to named statements and binary results.
READS = KEYS * 10
INT4 = 23


@pytest.fixture
def proxy(db, seawall):
    db.sql(PRODUCTS)
    return seawall("[prefix product]\ntable = products\nkey = id", **LONG_TIMEOUT_OPTIONS)


def run_driver(endpoint, driver, mode):
    interpreter, program, _ = DRIVERS[driver]
    environment = {**os.environ, **endpoint.get_environment(), "LC_ALL": "C.UTF-8"}
    result = run_checked(*interpreter, PROGRAMS / program, mode, *READS, env=environment)
    return result.stdout.splitlines()


def get_expected_lines(db):
    lines = dict(db.sql("SELECT id, concat_ws('|', id, name, price) FROM products"))
    return [lines.get(key, "none") for key in READS]


def assert_driver_gets_hits(db, endpoint, driver, mode):
    """A key may be loaded twice, since JDBC changes its result format. A second run loads none."""
    assert run_driver(endpoint, driver, mode) == get_expected_lines(db)
    load_count = db.count_selects("products")
    assert load_count <= 2 * len(KEYS)

    assert run_driver(endpoint, driver, mode) == get_expected_lines(db)
    assert db.count_selects("products") == load_count


@pytest.mark.parametrize(
    "driver, mode", [(driver, mode) for driver, (*_, modes) in DRIVERS.items() for mode in modes]
)
def test_a_real_driver_gets_hits(db, proxy, driver, mode):
    assert_driver_gets_hits(db, proxy, driver, mode)


@pytest.mark.parametrize(
    "driver, mode",
    [("psycopg2", "transaction"), ("django", "atomic"), ("node-postgres", "unnamed")],
)
def test_pgbouncer_in_front_in_transaction_mode_gets_hits(db, proxy, start_server, driver, mode):
    assert_driver_gets_hits(
        db, start_server(PgBouncer(proxy, pool_mode="transaction")), driver, mode
    )


# Each script yields the writes of one connection. The driver waits for the reply after each.

LOOKUP = "SELECT id, name, price FROM products WHERE id = $1"


def pgx():
    name = "stmtcache_1"
    yield wire.parse(LOOKUP, name), wire.describe_statement(name), SYNC
    for key in READS:
        yield (wire.query("-- ping"),)
        values = [struct.pack("!i", key)]
        bind = wire.bind(values, name, formats=[BINARY], results=[BINARY, TEXT, BINARY])
        yield bind, wire.describe_portal(), wire.execute(), SYNC


def sqlx():
    name = "sqlx_s_1"
    yield wire.parse(LOOKUP, name, [INT4]), wire.describe_statement(name), SYNC
    for key in READS:
        yield (SYNC,)
        bind = wire.bind([struct.pack("!i", key)], name, formats=[BINARY], results=[BINARY])
        yield bind, wire.execute(), wire.close_portal(), SYNC


def npgsql():
    for key in READS:
        yield (
            wire.query("DISCARD ALL"),
            wire.parse(LOOKUP, types=[INT4]),
            wire.bind([struct.pack("!i", key)], formats=[BINARY], results=[BINARY]),
            wire.describe_portal(),
            wire.execute(),
            SYNC,
        )


def prisma():
    table = '"public"."products"'
    statement = (
        f'SELECT {table}."id", {table}."name", {table}."price" FROM {table}'
        f' WHERE ({table}."id" = $1 AND 1=1) LIMIT $2 OFFSET $3'
    )
    for key in READS:
        bind = wire.bind([key, 1, 0], formats=[TEXT] * 3, results=[TEXT])
        yield wire.parse(statement), bind, wire.describe_portal(), wire.execute(), SYNC


def run_script(endpoint, script):
    client = endpoint.wire()
    return [client.exchange(*write) for write in script()]


@pytest.mark.parametrize("script", [pgx, sqlx, npgsql, prisma])
def test_a_scripted_driver_gets_hits_and_the_bytes_that_postgres_sends(db, proxy, script):
    direct = run_script(db, script)
    assert sum(len(reply.rows) for reply in direct) == sum(key <= 100 for key in READS)
    before = db.count_selects("products")

    assert run_script(proxy, script) == direct
    assert run_script(proxy, script) == direct
    assert db.count_selects("products") - before <= len(KEYS)
