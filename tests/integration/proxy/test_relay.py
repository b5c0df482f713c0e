"""Everything that is not cached works as on a direct connection."""

import os
import struct
import threading
import time

import pytest

from harness import (
    LONG_TIMEOUT_OPTIONS,
    DifferentialClient,
    find_pg_program,
    run_checked,
    wait_until,
    wire,
)
from harness.wire import FLUSH, SYNC, extended, message
from sample_schema import LOOKUP, select_product

COPY_IN = "COPY scratch FROM STDIN"
COPY_DONE = message("c")


@pytest.fixture
def diff_client(shared_node):
    diff_client = DifferentialClient(shared_node)
    diff_client.assert_cache_hit(select_product())
    return diff_client


@pytest.fixture
def scratch(diff_client):
    diff_client.run("CREATE TEMP TABLE scratch (n int)")


def test_copy_to_the_client(diff_client):
    sql = "COPY (SELECT * FROM products ORDER BY id) TO STDOUT"

    assert diff_client.assert_same_reply(sql, select_product()).kinds.count("d") == 100
    reply = diff_client.assert_same_reply(*extended(f"{sql} (FORMAT binary)"), SYNC)
    assert reply.tags == ["COPY 100"]
    reply = diff_client.assert_same_reply("COPY (SELECT 1 / (50 - id) FROM products) TO STDOUT")
    assert reply.sqlstate == "22012"
    assert diff_client.is_hit(select_product())


@pytest.mark.parametrize(
    "opening, closing", [([COPY_IN], []), ([*extended(COPY_IN), SYNC], [SYNC])], ids=["Q", "PBDES"]
)
@pytest.mark.parametrize(
    "data, count",
    [
        ([message("d", b"1\n2"), message("d", b"\n"), COPY_DONE], b"2"),
        ([message("d", b"1\n"), FLUSH, SYNC, message("d", b"2\n"), FLUSH, COPY_DONE], b"2"),
        ([message("d", b"1\n"), message("f", wire.string("changed my mind"))], b"0"),
        ([message("d", b"x\n"), message("d", b"2\n"), COPY_DONE], b"0"),
    ],
    ids=["plain", "flush and sync inside", "failed by the client", "failed by the server"],
)
def test_copy_from_the_client(diff_client, scratch, opening, closing, data, count):
    diff_client.assert_same_reply(*opening, until="G")
    diff_client.assert_same_reply(*data, *closing, until="Z")

    assert diff_client.proxied.query("SELECT count(*) FROM scratch").rows == [(count,)]
    # After an error, the node cannot tell whether the server processed a Sync sent during COPY.
    (diff_client.assert_relayed if closing and count == b"0" else diff_client.assert_cache_hit)(
        select_product()
    )


def test_cursors(diff_client):
    declare = "DECLARE c SCROLL CURSOR WITH HOLD FOR SELECT id FROM products WHERE id IN (1, 2, 3)"

    diff_client.run(
        "BEGIN", select_product(), declare, "FETCH 2 FROM c", "COMMIT", select_product()
    )

    assert diff_client.assert_same_reply("FETCH BACKWARD 1 FROM c").rows == [(b"1",)]
    assert diff_client.assert_same_reply(wire.execute("c", 1), SYNC).rows == [(b"2",)]
    reply = diff_client.assert_same_reply(wire.parse(LOOKUP), wire.bind([42], portal="c"), SYNC)
    assert reply.sqlstate == "42P03"


def test_a_notification_reaches_an_idle_client_that_has_only_had_hits(shared_node, diff_client):
    diff_client.run("LISTEN news")
    diff_client.assert_cache_hit(select_product())

    shared_node.wire().run("NOTIFY news, 'hello'")

    notification = diff_client.proxied.read()
    assert notification == diff_client.direct.read()
    assert notification.body.endswith(b"news\0hello\0")


def test_a_notification_waits_for_the_end_of_a_transaction(shared_node, diff_client):
    diff_client.run("LISTEN news")
    diff_client.assert_cache_hit(select_product())
    other_listener = shared_node.wire()
    other_listener.run("LISTEN news")
    diff_client.run("BEGIN", select_product())

    shared_node.wire().run("NOTIFY news")
    assert other_listener.read().kind == "A"

    assert "A" not in diff_client.proxied.query(select_product()).kinds
    kinds = diff_client.proxied.query("COMMIT").kinds + diff_client.proxied.query("SELECT 1").kinds
    assert "A" in kinds


def test_notices_and_parameter_changes(diff_client):
    reply = diff_client.assert_same_reply(
        "DO $$BEGIN RAISE NOTICE 'one'; RAISE WARNING 'two'; END$$"
    )
    assert reply.kinds == "NNCZ"
    assert "S" in diff_client.assert_same_reply("SET application_name = renamed").kinds
    assert diff_client.proxied.parameters == diff_client.direct.parameters


def test_large_objects_by_function_call(shared_node):
    client = shared_node.wire()

    def call_function(name, *arguments):
        oid = shared_node.database.fetch_value("SELECT %s::regproc::oid", (name,))
        return client.exchange(wire.call(oid, *arguments)).bodies("V")[0][4:]

    client.run(select_product(), "BEGIN", select_product())
    oid = call_function("lo_creat", -1)
    call_function("lowrite", call_function("lo_open", oid, 0x20000), b"contents")
    client.run("COMMIT")

    assert (
        shared_node.database.fetch_value("SELECT lo_get(%s::oid)", struct.unpack("!I", oid))
        == b"contents"
    )


def test_large_messages_pass_both_ways(diff_client):
    value = os.urandom(5_000_000).hex()

    reply = diff_client.assert_same_reply(*extended("SELECT $1::text", value), SYNC)
    assert reply.rows == [(value.encode(),)]
    assert diff_client.assert_same_reply(f"SELECT length('{value}')").rows == [(b"10000000",)]


def test_a_pipeline_longer_than_any_buffer_keeps_its_order(diff_client):
    statements = [
        select_product(n % 100 + 1, "id") if n % 50 else "SELECT 0" for n in range(20_000)
    ]
    sender = threading.Thread(target=diff_client.proxied.send, args=map(wire.query, statements))

    sender.start()
    reply = diff_client.proxied.read_until("Z", len(statements))
    sender.join()

    assert [int(row[0]) for row in reply.rows] == [n % 50 and n % 100 + 1 for n in range(20_000)]


def test_another_database_with_the_same_table_is_relayed(shared_node, diff_client, db):
    db.sql("CREATE TABLE products AS SELECT 42 AS id, 'elsewhere' AS name")
    client = shared_node.wire(database=db.dbname)

    for _ in range(3):
        assert client.query(select_product()).rows == [(b"42", b"elsewhere")]
    assert db.count_selects("products") == 3


def test_the_end_of_a_server_process_reaches_its_client(shared_node, diff_client):
    pid = int(diff_client.proxied.run("SELECT pg_backend_pid()").rows[0][0])
    diff_client.assert_cache_hit(select_product())

    shared_node.database.sql("SELECT pg_terminate_backend(%s)", (pid,))

    assert diff_client.proxied.read_until("E").sqlstate == "57P01"
    with pytest.raises((EOFError, ConnectionResetError)):
        diff_client.proxied.exchange(wire.query(""))


@pytest.mark.parametrize("last_message", [wire.TERMINATE, b""], ids=["Terminate", "close"])
def test_a_disconnect_ends_the_open_transaction(shared_node, last_message):
    client = shared_node.wire()
    pid = int(client.run("BEGIN", "SELECT pg_backend_pid()").rows[0][0])

    client.send(last_message)
    client.close()

    alive = "SELECT count(*) FROM pg_stat_activity WHERE pid = %s"
    wait_until(lambda: shared_node.database.fetch_value(alive, (pid,)) == 0)


def test_idle_session_timeout_closes_an_idle_client_but_not_one_that_gets_hits(shared_node):
    busy, idle = (shared_node.wire(options="-c idle_session_timeout=2s") for _ in range(2))
    expected = busy.run(select_product())
    idle.run(select_product())
    before, deadline = shared_node.database.count_selects("products"), time.monotonic() + 3

    wait_until(lambda: busy.run(select_product()) == expected and time.monotonic() > deadline)

    assert idle.read_until("E").sqlstate == "57P05"
    assert busy.run("SELECT 1").rows == [(b"1",)]
    assert shared_node.database.count_selects("products") == before


def test_idle_session_timeout_does_not_close_a_client_that_waits_for_a_load(shared_node):
    client = shared_node.wire(options="-c idle_session_timeout=1s")
    client.run("BEGIN", select_product())

    with shared_node.database.lock_table("products"):
        client.send(wire.query(select_product(61, "id")))
        time.sleep(1.5)

    assert client.read_until("Z").rows == [(b"61",)]
    assert client.run("SELECT 1").status == "T"


@pytest.mark.parametrize(
    "requests",
    [
        ["SET statement_timeout = '1min'"],
        ["SET application_name = 'web'; SET extra_float_digits = 1"],
        ["SELECT 1"],
        [""],
        ["-- ping"],
        [SYNC],
        [*extended(""), SYNC],
        ["DISCARD ALL"],
        ["DEALLOCATE ALL"],
        ["SELECT pg_advisory_unlock_all(); CLOSE ALL; UNLISTEN *; RESET ALL;"],
        ["SELEC"],
    ],
    ids=str,
)
def test_sets_pings_and_pool_resets_leave_caching_on(diff_client, requests):
    diff_client.assert_same_reply(*requests)

    assert diff_client.is_hit(select_product())


def test_pg_dump_and_pg_restore(db, sample_node, tmp_path):
    node = sample_node(**LONG_TIMEOUT_OPTIONS)
    dump = tmp_path / "shop.dump"

    def run_tool(endpoint, program, *arguments):
        environment = {**os.environ, **endpoint.get_environment("postgres")}
        return run_checked(find_pg_program(program), *arguments, env=environment).stdout

    def dump_as_text(endpoint):
        # Recent versions open and close a dump with a random key.
        return [
            line for line in run_tool(endpoint, "pg_dump").splitlines() if "restrict" not in line
        ]

    assert dump_as_text(node) == dump_as_text(db)
    run_tool(node, "pg_dump", "--format=custom", f"--file={dump}")
    diff_client = DifferentialClient(node)
    old = diff_client.assert_cache_hit(select_product())
    diff_client.proxied.run("DELETE FROM products")
    diff_client.assert_cache_hit(select_product())

    run_tool(node, "pg_restore", "--clean", f"--dbname={db.dbname}", dump)

    assert diff_client.assert_same_reply(select_product()).rows == old.rows
    node.setup()
    diff_client.assert_cache_hit(select_product())
