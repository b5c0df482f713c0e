"""Statements, portals and pipelines: the expected hits, and replies identical to PostgreSQL's."""

import itertools
import struct

import pytest

from harness import DifferentialClient, wait_until, wire
from harness.differential_client import frame_requests
from harness.wire import BINARY, FLUSH, SYNC, TEXT, bind, close_portal, close_statement
from harness.wire import describe_portal, describe_statement, execute, extended, parse
from sample_schema import LOOKUP, select_product

INT8, INT2, INT4, TEXT_TYPE = 20, 21, 23, 25
THREE_ROWS = "SELECT id, name FROM products WHERE id IN (1, 2, 3) ORDER BY id"
OTHER = "SELECT name FROM products WHERE id = $1"
READ = extended(LOOKUP, 42)


def build_binary_bind(code, value, oid):
    return [parse(LOOKUP, types=[oid]), bind([struct.pack(code, value)], formats=[BINARY])]


def execute_statement(name, key=42):
    return [bind([key], name), execute(), SYNC]


# Each case is a list of writes. The client waits for the replies to one before it sends the next.
HITS = {
    "unnamed": [[*READ, SYNC]],
    "no describe": [[parse(LOOKUP), *execute_statement("")]],
    "named": [
        [parse(LOOKUP, "s"), SYNC],
        execute_statement("s"),
        execute_statement("s", 7),
        execute_statement("s", 5000),
    ],
    "unnamed, kept over a sync": [
        [parse(LOOKUP), SYNC],
        execute_statement(""),
        execute_statement("", 7),
    ],
    "described and flushed": [
        [parse(LOOKUP, "s"), describe_statement("s"), FLUSH],
        execute_statement("s"),
    ],
    "each message flushed": [*([message, FLUSH] for message in READ), [SYNC]],
    "binary int2": [[*build_binary_bind("!h", 42, INT2), execute(), SYNC]],
    "binary int4": [[*build_binary_bind("!i", 42, INT4), execute(), SYNC]],
    "binary int8": [[*build_binary_bind("!q", 42, INT8), execute(), SYNC]],
    "binary results": [
        [parse(LOOKUP), bind([42], results=[BINARY]), describe_portal(), execute(), SYNC]
    ],
    "mixed results": [
        [parse(LOOKUP), bind([42], results=[BINARY, TEXT, TEXT, BINARY, BINARY]), execute(), SYNC]
    ],
    "row limit of one": [[parse(LOOKUP), bind([42]), execute(limit=1), SYNC]],
    "row limit above the rows": [[parse(THREE_ROWS), bind(), execute(limit=10), SYNC]],
    "row limit on no rows": [[parse(LOOKUP), bind([5000]), execute(limit=1), SYNC]],
    "closed portal": [[*READ, close_portal(), SYNC]],
    "closed and reused name": [
        [parse(LOOKUP, "s"), *execute_statement("s")],
        [close_statement("s"), parse(OTHER, "s"), *execute_statement("s")],
    ],
    "deallocated and reused name": [
        [parse(LOOKUP, "s"), *execute_statement("s")],
        ["DEALLOCATE s"],
        [parse(OTHER, "s"), *execute_statement("s")],
    ],
    "pipeline under one sync": [[*READ, *extended(OTHER, 7), *extended(LOOKUP, 5000), SYNC]],
    "pipeline of syncs": [[*READ, SYNC, select_product(7), *extended(OTHER, 7), SYNC, SYNC]],
}

EDGE_CASES = {
    "named portal": [
        [parse(LOOKUP), bind([42], portal="p"), describe_portal("p"), execute("p"), SYNC]
    ],
    "suspended and resumed": [
        [parse(THREE_ROWS), bind(), execute(limit=2), FLUSH],
        [execute(limit=1), FLUSH],
        [execute(limit=1), execute(), SYNC],
        [parse(THREE_ROWS), bind(), execute(), SYNC],
    ],
    "suspended over syncs in a transaction": [
        ["BEGIN", parse(THREE_ROWS), bind(portal="p"), execute("p", 1), SYNC],
        ["SELECT 1"],
        [execute("p", 1), SYNC],
        ["FETCH ALL FROM p"],
        ["COMMIT", execute("p"), SYNC],
    ],
    "suspended, then dropped by sync": [
        [parse(THREE_ROWS), bind(), execute(limit=1), SYNC],
        [execute(), SYNC],
    ],
    "two portals at once": [
        [parse(LOOKUP), bind([1], portal="p"), bind([2], portal="q"), execute("q"), execute("p")]
        + [SYNC]
    ],
    "executed twice": [[*READ, execute(), SYNC]],
    "bound and never executed": [[parse(LOOKUP), bind([42]), SYNC], [execute(), SYNC]],
    "portal name in use": [[parse(LOOKUP), bind([1], portal="p"), bind([2], portal="p"), SYNC]],
    "statement name in use": [
        [parse(LOOKUP, "s"), SYNC],
        [parse(OTHER, "s"), SYNC],
        execute_statement("s"),
    ],
    "name in use by PREPARE": [
        ["PREPARE s AS SELECT $1::int"],
        [parse(LOOKUP, "s"), SYNC],
        execute_statement("s"),
    ],
    "PREPARE of a name in use": [
        [parse(LOOKUP, "s"), SYNC],
        ["PREPARE s AS SELECT 1"],
        execute_statement("s"),
    ],
    "EXECUTE by SQL": [[parse(LOOKUP, "s"), SYNC], ["EXECUTE s(42)"]],
    "listed by SQL": [
        [parse(LOOKUP, "s"), SYNC],
        ["SELECT statement FROM pg_prepared_statements WHERE name = 's'"],
    ],
    **{
        f"bound after {sql}": [
            [parse(LOOKUP, "s"), *execute_statement("s")],
            [sql],
            execute_statement("s"),
        ]
        for sql in [
            "DEALLOCATE s",
            "DEALLOCATE ALL",
            "DISCARD ALL",
            "DO $$BEGIN EXECUTE 'DEALLOCATE s'; END$$",
        ]
    },
    "bound after Close": [[parse(LOOKUP, "s"), close_statement("s"), *execute_statement("s")]],
    "names equal in 63 bytes": [
        [parse(LOOKUP, "n" * 63 + "a"), *execute_statement("n" * 63 + "b")]
    ],
    "unnamed, dropped by a Query": [
        [parse(LOOKUP), SYNC],
        [select_product()],
        execute_statement(""),
    ],
    "unnamed, dropped by a failed Parse": [
        [parse(LOOKUP), SYNC],
        [parse("SELEC"), SYNC],
        execute_statement(""),
    ],
    "unnamed, kept over a change of context": [
        [parse("SELECT $1::int + 1"), SYNC],
        [parse("SET timezone = 'Asia/Tokyo'", "set"), bind(statement="set"), execute(), SYNC],
        [parse(LOOKUP, "s"), *execute_statement("s")],
        execute_statement(""),
    ],
    "unknown statement": [[bind([42], "nobody"), *READ, SYNC], [describe_statement("no"), SYNC]],
    "unknown portal": [[execute("nobody"), SYNC], [describe_portal("nobody"), SYNC]],
    "closing what is not there": [[close_statement("nobody"), close_portal("nobody"), SYNC]],
    "too few parameters": [[*extended(LOOKUP), SYNC]],
    "too many parameters": [[*extended(LOOKUP, 42, 43), SYNC]],
    "null parameter": [[*extended(LOOKUP, None), SYNC]],
    "malformed parameter": [[*extended(LOOKUP, "forty-two"), SYNC]],
    "parameter out of range": [[*extended(LOOKUP, 1 << 40), SYNC]],
    "short binary parameter": [[*build_binary_bind("!h", 5000, INT4), execute(), SYNC]],
    "parameter of the wrong type": [[parse(LOOKUP, types=[TEXT_TYPE]), *execute_statement("")]],
    "too few result formats": [[parse(LOOKUP), bind([42], results=[TEXT, TEXT]), execute(), SYNC]],
    "unknown result format": [[parse(LOOKUP), bind([42], results=[7]), execute(), SYNC]],
    "unknown parameter format": [[parse(LOOKUP), bind([5000], formats=[7]), execute(), SYNC]],
    "a parameter in a Query": [[LOOKUP]],
    "two statements in a Parse": [[*extended(f"{select_product()}; {select_product()}"), SYNC]],
    "empty statement": [[*extended(""), *READ, SYNC]],
    "hits after an error are skipped": [[*extended("SELECT 1 / 0"), *READ, select_product(), SYNC]],
    "a Parse after an error is skipped": [
        [*extended("SELECT 1 / 0"), FLUSH],
        [parse(LOOKUP, "s"), SYNC],
        execute_statement("s"),
    ],
    "a hit between relayed statements": [
        [*extended("SELECT pg_sleep(0.02)"), *READ, *extended("SELECT 2"), SYNC]
    ],
    "a Query before the Sync": [[*READ, select_product(), SYNC]],
    "a read after an uncommitted write": [
        [*extended("DELETE FROM products WHERE id = 42"), FLUSH],
        [*READ, FLUSH],
        [*extended("SELECT 1 / 0"), SYNC],
        [*READ, SYNC],
    ],
    "stray COPY messages": [[wire.message("d", b"x"), wire.message("c"), *READ, SYNC]],
}


def run_writes(endpoint, writes):
    with endpoint.wire() as client:
        return [client.exchange(*frame_requests(write)) for write in [*writes, [SYNC]]]


@pytest.mark.parametrize("case", HITS)
def test_a_sequence_gets_hits(shared_node, case):
    db = shared_node.database
    expected = run_writes(db, HITS[case])
    assert not any(reply.error for reply in expected)

    assert run_writes(shared_node, HITS[case]) == expected
    before = db.count_selects("products")
    assert run_writes(shared_node, HITS[case]) == expected
    assert db.count_selects("products") == before


@pytest.mark.parametrize("case", EDGE_CASES)
def test_an_unusual_sequence_is_answered_as_by_postgres(shared_node, case):
    diff_client = DifferentialClient(shared_node)
    for read in [READ, extended(LOOKUP, 5000), extended(THREE_ROWS), extended(OTHER, 42)]:
        diff_client.assert_cache_hit(*read, SYNC)
    diff_client.assert_cache_hit(select_product())
    expected = run_writes(shared_node.database, EDGE_CASES[case])

    for _ in range(2):
        assert run_writes(shared_node, EDGE_CASES[case]) == expected


def test_a_hit_is_answered_after_an_earlier_miss(shared_node):
    diff_client, db = DifferentialClient(shared_node), shared_node.database
    diff_client.assert_cache_hit(*READ, SYNC)

    with db.lock_table("products"):
        diff_client.proxied.send(*extended(LOOKUP, 88), SYNC, *READ, SYNC)
        wait_until(lambda: db.count_blocked_queries("products"))

    assert [row[0] for row in diff_client.proxied.read_until("Z", 2).rows] == [b"88", b"42"]


def test_a_suspended_portal_leaves_no_partial_entry(shared_node):
    sql = "SELECT id FROM products WHERE id IN (11, 12, 13) ORDER BY id"
    diff_client = DifferentialClient(shared_node)

    reply = diff_client.assert_same_reply(parse(sql), bind(), execute(limit=1), FLUSH)
    assert reply.kinds == "12Ds"
    diff_client.assert_same_reply(SYNC)

    reply = DifferentialClient(shared_node).assert_cache_hit(parse(sql), bind(), execute(), SYNC)
    assert len(reply.rows) == 3


def test_messages_may_arrive_a_byte_at_a_time(shared_node):
    diff_client = DifferentialClient(shared_node)
    expected = diff_client.assert_cache_hit(*READ, SYNC, "SELECT 1", select_product())

    for byte in itertools.chain(*frame_requests([*READ, SYNC, "SELECT 1", select_product()])):
        diff_client.proxied.send(bytes([byte]))
        wait_until(shared_node.has_read_all_input)

    assert diff_client.proxied.read_until("Z", 3) == expected


@pytest.mark.parametrize("requests", [["DEALLOCATE s"], [*extended("DEALLOCATE s"), SYNC]])
def test_a_statement_that_a_lock_kept_from_the_server_can_be_deallocated(shared_node, requests):
    diff_client = DifferentialClient(shared_node)
    diff_client.assert_same_reply(parse(LOOKUP, "s"), SYNC)
    diff_client.assert_cache_hit(*execute_statement("s"))

    with shared_node.database.lock_table("products"):
        diff_client.run("BEGIN", "SELECT 1")
        assert diff_client.assert_same_reply(*requests).tags == ["DEALLOCATE"]

    assert diff_client.assert_same_reply("COMMIT").tags == ["COMMIT"]
    assert diff_client.assert_same_reply(*execute_statement("s")).sqlstate == "26000"


def test_deallocating_one_statement_by_execute_leaves_the_others_cached(shared_node):
    diff_client = DifferentialClient(shared_node)
    diff_client.assert_same_reply(parse(LOOKUP, "a"), parse(OTHER, "b"), SYNC, "SELECT 1")

    diff_client.assert_same_reply(*extended("DEALLOCATE a"), SYNC)

    diff_client.assert_cache_hit(*execute_statement("b"))
    assert diff_client.assert_same_reply(*execute_statement("a")).sqlstate == "26000"
