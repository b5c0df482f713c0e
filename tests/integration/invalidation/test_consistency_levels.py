"""The three levels of `consistency`, and loads that race with writes."""

import contextlib
import signal

import pytest

from harness import (
    LONG_TIMEOUT_OPTIONS,
    SHORT_LAG_OPTIONS,
    DifferentialClient,
    suspend_processes,
    wait_until,
    wire,
)
from sample_schema import rename_product, select_product

pytestmark = pytest.mark.concurrency

STRICT = "consistency = strict"
TOTALS = "[prefix totals]\ntable = totals\nconsistency = until_expiry\njitter = 0%\n"
TOTAL = "SELECT * FROM totals"


@pytest.mark.parametrize("commit", ["on", "off"], ids=["synchronous", "asynchronous"])
def test_strict_sees_every_direct_commit_at_once(sample_node, commit):
    diff_client = DifferentialClient(sample_node(STRICT, **LONG_TIMEOUT_OPTIONS))
    diff_client.direct.run(f"SET synchronous_commit = {commit}")

    for index in range(30):
        reads = select_product(), select_product(5000 + index)
        diff_client.assert_cache_hit(*reads)
        diff_client.direct.run(
            f"{rename_product(42, index)}; INSERT INTO products VALUES ({5000 + index})"
        )
        assert len(diff_client.assert_same_reply(*reads).rows) == 2


def test_strict_waits_for_its_barrier_after_a_fresh_read_that_needed_none(db, sample_node):
    categories = "[prefix category]\ntable = categories\nkey = id"
    diff_client = DifferentialClient(sample_node(STRICT, categories, max_lag="1min"))
    reads = "SELECT * FROM categories WHERE id = 1", select_product()
    old = diff_client.assert_cache_hit(*reads)
    [(catalog_pid,)] = db.sql(
        "SELECT pid FROM pg_stat_activity"
        " WHERE application_name = 'seawall catalog' AND datname = current_database()"
    )

    with suspend_processes(*db.list_wal_sender_pids()):
        diff_client.direct.run(rename_product())
        with suspend_processes(catalog_pid):
            diff_client.node.send_signal(signal.SIGHUP)
            diff_client.node.wait_for(
                lambda: diff_client.node.get_http_status("/healthz"), "the reload to begin"
            )
            diff_client.proxied.send(*map(wire.query, reads))
            wait_until(diff_client.node.has_read_all_input)
        assert diff_client.proxied.read_until("Z", 2) != old


def test_strict_returns_current_rows_while_the_change_stream_is_stopped(db, sample_node):
    diff_client = DifferentialClient(sample_node(STRICT, **LONG_TIMEOUT_OPTIONS))
    old = diff_client.assert_cache_hit(select_product(), select_product(5000))

    with suspend_processes(*db.list_wal_sender_pids()):
        diff_client.direct.run(rename_product(), "INSERT INTO products VALUES (5000)")
        assert diff_client.assert_same_reply(select_product(), select_product(5000)) != old


def test_logical_expiry_never_serves_an_expired_entry_whose_row_changed(sample_node):
    diff_client = DifferentialClient(
        sample_node("rebuild = logical_expiry", "ttl = 1ms", "jitter = 0%")
    )

    for index in range(20):
        diff_client.assert_same_reply(select_product())
        diff_client.proxied.run(rename_product(42, index))
        diff_client.assert_same_reply(select_product())


@contextlib.contextmanager
def block_load(db, node):
    """Yields a client whose load has its snapshot, and waits to fetch product 42's long name."""
    toast = "SELECT reltoastrelid::regclass || '_index' FROM pg_class WHERE relname = 'products'"
    index = db.fetch_value(toast)
    client = node.wire()
    with db.connect("postgres", autocommit=False) as blocker:
        blocker.execute(f"REINDEX INDEX {index}")
        client.send(wire.query(select_product(42, "price, md5(name)")))
        wait_until(lambda: db.count_blocked_queries(index))
        yield client
        blocker.rollback()


@pytest.fixture
def long_name(db, sample_node):
    db.sql("ALTER TABLE products ALTER name SET STORAGE EXTERNAL")
    db.sql(rename_product(42, "n" * 5000))


@pytest.mark.parametrize("local", ["all", "off"])
def test_a_load_that_races_with_a_write_is_not_served_afterwards(db, sample_node, long_name, local):
    node = sample_node(f"local = {local}", **LONG_TIMEOUT_OPTIONS)
    diff_client = DifferentialClient(node)
    diff_client.assert_cache_hit(select_product(1))

    with block_load(db, node) as early:
        diff_client.proxied.run("UPDATE products SET price = 7 WHERE id = 42")

    assert early.read_until().error is None
    reply = diff_client.assert_cache_hit(select_product(42, "price, md5(name)"))
    assert reply.rows[0][0] == b"7.00"


@pytest.mark.parametrize("consistency, route", [("fresh", "proxied"), ("strict", "direct")])
def test_a_reader_does_not_join_a_load_older_than_a_write_it_must_see(
    db, sample_node, long_name, consistency, route
):
    node = sample_node(f"consistency = {consistency}", **LONG_TIMEOUT_OPTIONS)
    diff_client = DifferentialClient(node)
    diff_client.assert_cache_hit(select_product(1))

    with block_load(db, node):
        getattr(diff_client, route).run("UPDATE products SET price = 7 WHERE id = 42")
        diff_client.proxied.send(wire.query(select_product(42, "price, md5(name)")))
        wait_until(node.has_read_all_input)

    assert diff_client.proxied.read_until().rows[0][0] == b"7.00"


def test_with_its_cache_disabled_a_node_still_merges_identical_reads(db, sample_node):
    node = sample_node(**LONG_TIMEOUT_OPTIONS)
    clients = [node.wire() for _ in range(30)]
    for client in clients:
        client.run(select_product())

    with suspend_processes(*db.list_wal_sender_pids()):
        clients[0].run(rename_product())
        before = db.count_selects("products")
        with db.lock_table("products"):
            for client in clients:
                client.send(wire.query(select_product()))
            wait_until(node.has_read_all_input)
            wait_until(lambda: db.count_blocked_queries("products"))
        assert {client.read_until().rows[0][1] for client in clients} == {b"changed"}

    assert (
        db.count_selects("products") - before <= 2
    ), "the first load, and one for all who came after it"


@pytest.fixture
def totals(db, sample_node):
    db.sql("CREATE VIEW totals AS SELECT count(*), sum(price) FROM products")
    return lambda ttl: DifferentialClient(sample_node(TOTALS, f"ttl = {ttl}"), table="totals")


def test_until_expiry_keeps_an_entry_through_writes_and_a_stopped_change_stream(db, totals):
    diff_client = totals("1h")
    old = diff_client.assert_cache_hit(TOTAL)

    with suspend_processes(*db.list_wal_sender_pids()):
        diff_client.proxied.run("DELETE FROM products WHERE id = 1")
        assert diff_client.proxied.query(TOTAL) == old


def test_until_expiry_shows_a_write_when_the_entry_expires(totals):
    diff_client = totals("300ms")
    old = diff_client.assert_cache_hit(TOTAL)

    diff_client.direct.run("DELETE FROM products WHERE id = 1")

    assert diff_client.wait_until_same_reply(TOTAL) != old


@pytest.mark.parametrize(
    "change",
    [
        "CREATE OR REPLACE VIEW totals AS SELECT count(*), sum(-price) FROM products",
        "REVOKE ALL ON totals FROM app",
        "ALTER TABLE products ENABLE ROW LEVEL SECURITY; ALTER VIEW totals SET (security_invoker)",
        "DROP TABLE products CASCADE",
    ],
)
def test_until_expiry_still_sees_ddl_and_revoke(db, totals, change):
    diff_client = totals("1h")
    old = diff_client.assert_cache_hit(TOTAL)

    db.sql(change)

    assert diff_client.wait_until_same_reply(TOTAL) != old


@pytest.mark.parametrize("column", ["mine()", "current_user", "now() > '2020-01-01'"])
def test_a_view_that_runs_user_code_or_reads_the_clock_is_relayed(db, sample_node, column):
    db.sql("CREATE FUNCTION mine() RETURNS int IMMUTABLE LANGUAGE plpgsql AS 'BEGIN RETURN 1; END'")
    db.sql(f"CREATE VIEW inner_totals AS SELECT count(*), {column} AS extra FROM products")
    db.sql("CREATE VIEW totals AS SELECT * FROM inner_totals")

    DifferentialClient(sample_node(TOTALS), table="totals").assert_relayed(TOTAL)


def test_until_expiry_needs_no_logical_replication(dedicated_database, seawall):
    database = dedicated_database(wal_level="replica")
    sections = "[prefix product]\ntable = products\nkey = id\nconsistency = until_expiry"

    diff_client = DifferentialClient(seawall(sections, database, **SHORT_LAG_OPTIONS))

    diff_client.assert_cache_hit(select_product(), select_product(5000))
    diff_client.direct.run("INSERT INTO products VALUES (5001)")
    assert len(diff_client.assert_same_reply(select_product(5001)).rows) == 1
