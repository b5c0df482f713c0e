"""BEGIN is deferred while reads are hits, with no difference visible to the client."""

import pytest

from harness import DifferentialClient, wire
from harness.differential_client import frame_requests
from harness.wire import FLUSH, SYNC, extended
from sample_schema import LOOKUP, rename_product, select_product

BEGINS = [
    "BEGIN",
    "begin;",
    "BEGIN WORK",
    "BEGIN TRANSACTION",
    "BEGIN READ ONLY",
    "BEGIN READ WRITE",
    "BEGIN ISOLATION LEVEL READ COMMITTED",
    "BEGIN ISOLATION LEVEL READ COMMITTED, READ ONLY",
    "START TRANSACTION",
    "start transaction isolation level read committed read write",
    "/* traced */ BEGIN -- here",
]
ENDS = ["COMMIT", "commit work", "END", "END TRANSACTION", "ROLLBACK", "ROLLBACK WORK;", "ABORT"]


@pytest.fixture
def diff_client(shared_node):
    diff_client = DifferentialClient(shared_node)
    diff_client.assert_cache_hit(select_product())
    diff_client.assert_cache_hit(*extended(LOOKUP, 42), SYNC)
    return diff_client


def watch_backend_activity(diff_client):
    """Returns a function that reads the state and state_change of the proxied client's backend."""
    pid = int(diff_client.proxied.run("SELECT pg_backend_pid()").rows[0][0])
    diff_client.assert_cache_hit(select_product())
    activity = "SELECT state, state_change FROM pg_stat_activity WHERE pid = %s"
    return lambda: diff_client.node.database.sql(activity, (pid,))


@pytest.mark.parametrize(
    "begin, end", [*((begin, "COMMIT") for begin in BEGINS), *(("BEGIN", end) for end in ENDS)]
)
def test_postgres_receives_nothing_of_a_transaction_that_only_hits(diff_client, begin, end):
    get_activity = watch_backend_activity(diff_client)
    before = get_activity()

    statuses = [
        diff_client.assert_same_reply(sql).status
        for sql in (begin, select_product(), select_product(), end)
    ]

    assert statuses == ["T", "T", "T", "I"]
    assert get_activity() == before


def execute_named(sql, name):
    return [wire.parse(sql, name), wire.bind(statement=name), wire.execute(limit=1)]


READ = extended(LOOKUP, 42)
FRAMINGS = {
    "extended": [[*extended("BEGIN"), SYNC], [*READ, SYNC], [*extended("COMMIT"), SYNC]],
    "begin with the read": [[*extended("BEGIN"), *READ, SYNC], [*extended("COMMIT"), SYNC]],
    "one sync": [[*extended("BEGIN"), *READ, *extended("ROLLBACK"), SYNC]],
    "one write": [["BEGIN", select_product(), "COMMIT"]],
    "mixed": [["BEGIN", *READ, SYNC], ["ROLLBACK"]],
    "flushed": [[*extended("BEGIN"), FLUSH], [*READ, FLUSH], [*extended("COMMIT"), SYNC]],
    "named": [[*execute_named("BEGIN", "b"), *READ, SYNC], [*execute_named("COMMIT", "c"), SYNC]],
}


@pytest.mark.parametrize("framing", FRAMINGS)
def test_a_transaction_hits_in_any_framing(diff_client, framing):
    before = diff_client.node.database.count_selects("products")

    replies = [diff_client.proxied.exchange(*frame_requests(write)) for write in FRAMINGS[framing]]

    assert diff_client.node.database.count_selects("products") == before
    assert replies == [
        diff_client.direct.exchange(*frame_requests(write)) for write in FRAMINGS[framing]
    ]


def test_a_miss_in_a_deferred_transaction_fills_the_cache(diff_client):
    diff_client.run("BEGIN", select_product(77), "COMMIT")

    assert diff_client.is_hit(select_product(77))


@pytest.mark.parametrize(
    "statements",
    [
        "BEGIN READ ONLY | {read} | UPDATE products SET name = '' | {read} | COMMIT",
        "BEGIN | {read} | UPDATE products SET name = '' | {read} | ROLLBACK | {read}",
        "BEGIN | {read} | DELETE FROM products | {read} | ROLLBACK | {read}",
        "BEGIN | INSERT INTO products VALUES (5000) | {absent} | ROLLBACK | {absent}",
        "BEGIN | BEGIN | {read} | COMMIT | COMMIT",
        "BEGIN | {read} | BEGIN ISOLATION LEVEL SERIALIZABLE | ROLLBACK",
        "BEGIN | {read} | SET TRANSACTION ISOLATION LEVEL SERIALIZABLE | ROLLBACK",
        "BEGIN | SET TRANSACTION ISOLATION LEVEL SERIALIZABLE | {read} | ROLLBACK",
        "BEGIN READ ONLY | {read} | SET TRANSACTION READ WRITE | ROLLBACK",
        "BEGIN READ ONLY | {read} | SHOW transaction_read_only | COMMIT",
        "BEGIN READ ONLY | COMMIT AND CHAIN | {read} | SHOW transaction_read_only | COMMIT",
        "BEGIN | {read} | ROLLBACK AND CHAIN | {read} | ROLLBACK",
        "BEGIN | {read} | SELECT 1 / 0 | {read} | COMMIT | {read}",
        "BEGIN | SELEC | {read} | ROLLBACK | {read}",
        "BEGIN | {failing} | {read} | ROLLBACK | {read}",
        "BEGIN | SAVEPOINT s | SELECT 1 / 0 | {read} | ROLLBACK TO s | {read} | COMMIT",
        "BEGIN | SAVEPOINT s | DELETE FROM products | {read} | ROLLBACK TO s | {read} | COMMIT",
        "BEGIN | {read} | RELEASE s | ROLLBACK",
        "BEGIN | {read} | SET LOCAL timezone = 'Asia/Tokyo' | {read} | COMMIT | {read}",
        "BEGIN | {read} | DISCARD ALL | ROLLBACK",
        "BEGIN | {read} | VACUUM categories | ROLLBACK",
        "BEGIN | | {read} | ; | COMMIT",
        "BEGIN; {read} | {read} | {read}; COMMIT",
        "BEGIN; {read}; ROLLBACK",
        "{read}; SELECT 1 / 0; {read}",
        "ROLLBACK | COMMIT AND CHAIN | {read}",
    ],
)
def test_a_transaction_behaves_as_on_a_direct_connection(diff_client, statements):
    reads = {
        "read": select_product(),
        "absent": select_product(5000),
        "failing": select_product(42, "1 / (id - 42)"),
    }
    diff_client.assert_cache_hit(select_product(5000))
    script = statements.format(**reads).split("|")

    # One client after the other, since both may lock the same rows.
    actual = [diff_client.proxied.query(sql) for sql in script]

    assert actual == [diff_client.direct.query(sql) for sql in script]


@pytest.mark.parametrize("level", ["REPEATABLE READ", "SERIALIZABLE"])
@pytest.mark.parametrize(
    "begin_statements",
    [
        "BEGIN ISOLATION LEVEL {}",
        "BEGIN | SET TRANSACTION ISOLATION LEVEL {}",
        "SET default_transaction_isolation = '{}' | BEGIN",
        "SET SESSION CHARACTERISTICS AS TRANSACTION ISOLATION LEVEL {} | START TRANSACTION",
    ],
)
def test_stricter_isolation_keeps_its_snapshot(sample_node, level, begin_statements):
    node = sample_node()
    diff_client, other = DifferentialClient(node), DifferentialClient(node)
    old = diff_client.assert_cache_hit(select_product())
    diff_client.run(*begin_statements.format(level).split("|"), select_product(1))

    other.proxied.run(rename_product())
    other.assert_cache_hit(select_product())

    assert diff_client.assert_same_reply(select_product()).rows == old.rows


def test_a_default_isolation_that_comes_from_the_role_is_honoured(db, sample_node):
    db.sql(
        f"ALTER ROLE app IN DATABASE {db.dbname} SET default_transaction_isolation = serializable"
    )
    node = sample_node()
    diff_client = DifferentialClient(node)
    diff_client.run("BEGIN", select_product())

    node.wire().run(rename_product())

    assert diff_client.assert_same_reply(select_product()).rows[0][1] == b"product 42"


def test_a_deferred_transaction_sees_commits_between_its_reads(sample_node):
    node = sample_node()
    diff_client = DifferentialClient(node)
    diff_client.assert_cache_hit(select_product())
    diff_client.run("BEGIN", select_product())

    node.wire().run(rename_product())

    assert diff_client.assert_same_reply(select_product()).rows[0][1] == b"changed"


def test_a_client_that_holds_a_lock_never_waits_for_a_load_behind_it(shared_node):
    client = shared_node.wire()

    reply = client.run("BEGIN", "LOCK products IN ACCESS EXCLUSIVE MODE", select_product(78, "id"))

    assert reply.rows == [(b"78",)]
