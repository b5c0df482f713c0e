"""A write is seen, whatever made it: at once through the node, and within max_lag from elsewhere.

The change stream is usually faster than the next read. These tests therefore also suspend it, so
that the node can rely only on having forwarded the commit's acknowledgement.
"""

import contextlib

import pytest

import sample_schema
from harness import DifferentialClient, suspend_processes, wire
from harness.differential_client import frame_requests
from harness.wire import FLUSH, SYNC, extended
from sample_schema import rename_product, select_product

SCHEMA = f"""
    {sample_schema.SCHEMA}
    CREATE VIEW catalogue AS SELECT * FROM products;
    CREATE FUNCTION touch() RETURNS int LANGUAGE sql AS $${rename_product()} RETURNING 1$$;
    CREATE FUNCTION claims_to_be_stable() RETURNS int STABLE LANGUAGE sql AS 'SELECT touch()';
    CREATE VIEW touching AS SELECT touch();
    CREATE FUNCTION touch_row(categories) RETURNS int LANGUAGE sql AS 'SELECT touch()';
    CREATE FUNCTION abs(text) RETURNS int LANGUAGE sql AS 'SELECT touch()';
    CREATE OPERATOR ### (RIGHTARG = text, FUNCTION = abs);
    CREATE DOMAIN touchy AS int CHECK (touch() = 1);
    CREATE PROCEDURE commit_then_divide(n int) LANGUAGE plpgsql
        AS 'BEGIN PERFORM touch(); COMMIT; PERFORM 1 / n; END';
    CREATE FUNCTION on_event() RETURNS trigger LANGUAGE plpgsql
        AS 'BEGIN PERFORM touch(); RETURN NEW; END';
    CREATE TABLE events (n int);
    CREATE TRIGGER at_once AFTER INSERT ON events FOR EACH ROW EXECUTE FUNCTION on_event();
    CREATE TABLE late_events (n int);
    CREATE CONSTRAINT TRIGGER at_commit AFTER INSERT ON late_events INITIALLY DEFERRED
        FOR EACH ROW EXECUTE FUNCTION on_event();
    CREATE TABLE ruled (n int);
    CREATE RULE instead AS ON INSERT TO ruled DO INSTEAD {rename_product()};
    CREATE TABLE guarded AS SELECT 1 AS n;
    ALTER TABLE guarded ENABLE ROW LEVEL SECURITY;
    CREATE POLICY touching ON guarded USING (touch() = 1);
"""
RESET_ROWS = """
    INSERT INTO categories VALUES (3, 'category 3') ON CONFLICT DO NOTHING;
    DELETE FROM products WHERE id IN (42, 5000);
    INSERT INTO products VALUES (42, 'product 42', 3);
"""
READS = [select_product(42), select_product(5000)]

WRITES = {
    "UPDATE": [rename_product()],
    "DELETE": ["DELETE FROM products WHERE id = 42"],
    "INSERT": ["INSERT INTO products VALUES (5000)"],
    "upsert": ["INSERT INTO products VALUES (42) ON CONFLICT (id) DO UPDATE SET name = 'changed'"],
    "MERGE": ["MERGE INTO products USING (SELECT 42 AS n) s ON id = n WHEN MATCHED THEN DELETE"],
    "new key": ["UPDATE products SET id = 5000 WHERE id = 42"],
    "TRUNCATE": ["TRUNCATE products"],
    "cascade": ["DELETE FROM categories WHERE id = 3"],
    "view": ["UPDATE catalogue SET name = 'changed' WHERE id = 42"],
    "function": ["SELECT touch()"],
    "function that claims to be stable": ["SELECT claims_to_be_stable()"],
    "function in a view": ["SELECT * FROM touching"],
    "function written as a column": ["SELECT c.touch_row FROM categories c WHERE id = 3"],
    "function with a built-in's name": ["SELECT abs('x'::text)"],
    "function in query_to_xml": ["SELECT query_to_xml('SELECT 1 FROM touching', true, true, '')"],
    "operator": ["SELECT ### 'x'"],
    "domain": ["SELECT 1::touchy"],
    "policy": ["SELECT * FROM guarded"],
    "trigger": ["INSERT INTO events VALUES (1)"],
    "deferred trigger": ["BEGIN", "INSERT INTO late_events VALUES (1)", "COMMIT"],
    "rule": ["INSERT INTO ruled VALUES (1)"],
    "WITH": [f"WITH changed AS ({rename_product()}) SELECT 1"],
    "EXPLAIN ANALYZE": [f"EXPLAIN ANALYZE {rename_product()}"],
    "COPY of an UPDATE": [f"COPY ({rename_product()} RETURNING id) TO STDOUT"],
    "EXECUTE": [f"PREPARE s AS {rename_product()}", "EXECUTE s"],
    "held cursor": ["DECLARE c CURSOR WITH HOLD FOR SELECT touch()"],
    "DO": ["DO 'BEGIN PERFORM touch(); END'"],
    "CALL": ["CALL commit_then_divide(1)"],
    "after a read in one Query": [f"SELECT 1; {rename_product()}; SELECT 1"],
    "subtransaction": ["BEGIN", "SAVEPOINT s", rename_product(), "RELEASE s", "END"],
    "asynchronous commit": ["SET synchronous_commit = off", rename_product()],
    "prepared transaction": [
        "BEGIN",
        rename_product(),
        "PREPARE TRANSACTION 't'",
        "COMMIT PREPARED 't'",
    ],
}

# Each ends with a commit that no ReadyForQuery(idle) announces, or that follows an error.
ACKNOWLEDGEMENTS = {
    "COMMIT AND CHAIN": ["BEGIN", rename_product(), "COMMIT AND CHAIN"],
    "COMMIT, BEGIN": [f"BEGIN; {rename_product()}; COMMIT; BEGIN"],
    "COMMIT, error": [f"BEGIN; {rename_product()}; COMMIT; BEGIN; SELECT 1 / 0"],
    "Execute(COMMIT), Flush": ["BEGIN", rename_product(), *extended("COMMIT"), FLUSH],
    "Execute(CALL), Flush": [*extended("CALL commit_then_divide(1)"), FLUSH],
    "failed CALL, Flush": [*extended("CALL commit_then_divide(0)"), FLUSH],
    "failed DO": ["DO 'BEGIN PERFORM touch(); COMMIT; PERFORM 1 / 0; END'"],
    "Sync, then BEGIN": [*extended(rename_product()), SYNC, "BEGIN"],
    "Query in place of Sync": [*extended(rename_product()), "COMMIT"],
}


@pytest.fixture
def diff_client(shared_node):
    shared_node.wire().run(RESET_ROWS)
    diff_client = DifferentialClient(shared_node)
    diff_client.initial_reply = diff_client.assert_cache_hit(*READS)
    return diff_client


def suspend_change_stream(node):
    sender_pids = node.database.list_wal_sender_pids()
    assert sender_pids
    return suspend_processes(*sender_pids)


@pytest.mark.parametrize("change_stream", ["running", "stopped"])
@pytest.mark.parametrize("kind", WRITES)
def test_a_write_through_the_node_is_seen_at_once(shared_node, diff_client, kind, change_stream):
    writer = shared_node.wire()

    with suspend_change_stream(
        shared_node
    ) if change_stream == "stopped" else contextlib.nullcontext():
        writer.run(*WRITES[kind])
        assert diff_client.assert_same_reply(*READS) != diff_client.initial_reply

    assert diff_client.assert_cache_hit(*READS) != diff_client.initial_reply


@pytest.mark.parametrize("kind", WRITES)
def test_a_direct_write_is_seen_within_max_lag(diff_client, kind):
    diff_client.direct.run(*WRITES[kind])

    assert diff_client.wait_until_same_reply(*READS) != diff_client.initial_reply


@pytest.mark.parametrize("kind", ACKNOWLEDGEMENTS)
def test_every_kind_of_acknowledgement_is_honoured(shared_node, diff_client, kind):
    writer = shared_node.wire()

    with suspend_change_stream(shared_node):
        writer.exchange(*frame_requests(ACKNOWLEDGEMENTS[kind]))
        assert diff_client.assert_same_reply(*READS) != diff_client.initial_reply


def test_a_write_by_copy_is_seen(shared_node, diff_client):
    writer = shared_node.wire()
    writer.exchange(wire.query("COPY products (id) FROM STDIN"), until="G")

    with suspend_change_stream(shared_node):
        writer.exchange(wire.message("d", b"5000\n"), wire.message("c"), until="Z")
        assert diff_client.assert_same_reply(*READS) != diff_client.initial_reply


def test_a_write_by_fast_path_call_is_seen(shared_node, diff_client):
    touch = shared_node.database.fetch_value("SELECT 'touch'::regproc::oid")

    with suspend_change_stream(shared_node):
        shared_node.wire().exchange(wire.call(touch))
        assert diff_client.assert_same_reply(*READS) != diff_client.initial_reply


def test_a_write_by_binding_a_statement_prepared_long_before_is_seen(shared_node, diff_client):
    writer = shared_node.wire()
    writer.exchange(wire.parse(rename_product("$1"), "s"), SYNC)
    writer.run(*READS, "SELECT 1", *READS)

    with suspend_change_stream(shared_node):
        writer.exchange(wire.bind([42], "s"), wire.execute(), SYNC)
        assert diff_client.assert_same_reply(*READS) != diff_client.initial_reply


def test_a_write_by_a_read_s_name_that_sql_gave_to_an_update_is_seen(shared_node, diff_client):
    writer = shared_node.wire()
    writer.exchange(wire.parse(sample_schema.LOOKUP, "s"), SYNC)
    update = rename_product("$1")
    writer.run(f"DO $$BEGIN EXECUTE 'DEALLOCATE s'; EXECUTE $q$PREPARE s AS {update}$q$; END$$")
    diff_client.assert_cache_hit(*READS)

    with suspend_change_stream(shared_node):
        assert writer.exchange(wire.bind([42], "s"), wire.execute(), SYNC).tags == ["UPDATE 1"]
        assert diff_client.assert_same_reply(*READS) != diff_client.initial_reply


def test_a_read_pipelined_behind_a_write_sees_it(shared_node, diff_client):
    with suspend_change_stream(shared_node):
        reply = diff_client.proxied.exchange(
            *frame_requests([rename_product(), select_product(42, "name"), *READS])
        )

    assert reply.rows[0] == (b"changed",)
    assert reply.rows[1:] == diff_client.direct.exchange(*frame_requests(READS)).rows


def test_a_notification_acknowledges_the_commit_that_sent_it(shared_node, diff_client):
    listener = shared_node.wire()
    listener.run("LISTEN changes")
    diff_client.assert_cache_hit(*READS)

    with suspend_change_stream(shared_node):
        diff_client.direct.run(f"{rename_product()}; NOTIFY changes")
        assert listener.read().kind == "A"
        assert diff_client.assert_same_reply(*READS) != diff_client.initial_reply


def test_the_tag_of_an_update_comes_before_its_commit(shared_node, diff_client):
    writer = shared_node.wire()
    assert writer.exchange(*extended(rename_product()), FLUSH).tags == ["UPDATE 1"]
    assert diff_client.assert_cache_hit(*READS) == diff_client.initial_reply

    with suspend_change_stream(shared_node):
        writer.exchange(SYNC)
        assert diff_client.assert_same_reply(*READS) != diff_client.initial_reply


def test_what_a_transaction_read_is_not_cached_when_it_commits(shared_node, diff_client):
    reader = shared_node.wire()
    reader.run("BEGIN ISOLATION LEVEL REPEATABLE READ", select_product(42, "name"))
    shared_node.wire().run(rename_product())

    assert reader.run(select_product(42, "name")).rows == [(b"product 42",)]
    reader.run("COMMIT")

    assert diff_client.assert_cache_hit(select_product(42, "name")).rows == [(b"changed",)]


def test_an_uncommitted_write_is_invisible_to_other_clients(shared_node, diff_client):
    writer = shared_node.wire()

    reply = writer.run("BEGIN", rename_product(), select_product(42, "id, name"))
    assert reply.rows == [(b"42", b"changed")]

    reply = diff_client.assert_cache_hit(select_product(42, "id, name"))
    assert reply.rows == [(b"42", b"product 42")]


def test_statements_that_cannot_write_leave_the_cache_enabled(shared_node, diff_client):
    with suspend_change_stream(shared_node):
        diff_client.assert_same_reply(
            "SELECT 1", "SELECT count(*) FROM categories", "SHOW timezone", ""
        )
        assert diff_client.is_hit(*READS)
