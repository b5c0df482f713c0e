"""A change stream that is killed, stalled or ahead of visibility, and its cost to the server."""

import time

import pytest

import sample_schema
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

READS = [select_product(42), select_product(5000), select_product(5001)]
WRITES = f"{rename_product()}; INSERT INTO products VALUES (5001)"
# Only a session with synchronous_commit = on waits for the standby, which does not exist.
MISSING_STANDBY = {"synchronous_standby_names": "nobody", "synchronous_commit": "local"}


def test_a_killed_change_stream_reconnects_and_misses_nothing(db, sample_node):
    diff_client = DifferentialClient(sample_node())

    for index in range(3):
        old = diff_client.assert_cache_hit(*READS)
        (sender_pid,) = db.list_wal_sender_pids()
        db.sql("SELECT pg_terminate_backend(%s, 60000)", (sender_pid,))
        diff_client.direct.run(rename_product(42, index))
        assert diff_client.wait_until_same_reply(*READS) != old

    diff_client.assert_write_visible(WRITES, *READS)


def test_a_stalled_change_stream_disables_the_cache_within_max_lag(db, sample_node):
    node = sample_node()
    diff_client = DifferentialClient(node)
    old = diff_client.assert_cache_hit(*READS)

    with suspend_processes(*db.list_wal_sender_pids()):
        diff_client.direct.run(WRITES)
        assert diff_client.wait_until_same_reply(*READS) != old
        node.wait_for_metric("seawall_feed_live", 0)
        diff_client.direct.run(rename_product(42, "again"))
        diff_client.assert_same_reply(*READS)
        assert node.get_http_status("/readyz") == 200

    diff_client.assert_write_visible("DELETE FROM products WHERE id = 5001", *READS)


def test_a_bulk_write_causes_no_stale_read(db, sample_node):
    diff_client = DifferentialClient(sample_node())
    old = diff_client.assert_cache_hit(*READS)

    diff_client.direct.run("INSERT INTO products SELECT generate_series(10000, 110000)")
    diff_client.proxied.run(WRITES)

    assert diff_client.assert_same_reply(*READS) != old
    diff_client.assert_cache_hit(*READS, select_product(110000))


def test_hits_and_writes_continue_after_a_wal_switch_and_an_open_transaction(db, sample_node):
    diff_client = DifferentialClient(sample_node())
    diff_client.assert_cache_hit(*READS)
    db.wire().run("BEGIN", rename_product(7))
    db.sql("SELECT pg_switch_wal()")

    diff_client.assert_reply_unchanged(*READS)

    diff_client.assert_write_visible(WRITES, *READS)
    diff_client.assert_cache_hit(*READS)


def test_logical_messages_from_other_roles_change_nothing(db, sample_node):
    diff_client = DifferentialClient(sample_node())
    diff_client.assert_cache_hit(*READS)

    for transactional in ("true", "false"):
        for content in ("''", "'FFFFFFFF/FFFFFFFF'", "repeat('9', 1000000)"):
            diff_client.direct.run(
                f"SELECT pg_logical_emit_message({transactional}, 'seawall', {content})"
            )
    diff_client.assert_write_visible(rename_product(42, "first"), *READS)
    diff_client.assert_cache_hit(*READS)

    with suspend_processes(*db.list_wal_sender_pids()):
        diff_client.proxied.run(WRITES)
        diff_client.assert_same_reply(*READS)


def commit_invisibly(database, sql):
    """Commits into the WAL without becoming visible. Returns the function that lets it finish."""
    writer = database.wire()
    writer.run("SET synchronous_commit = on")
    writer.send(wire.query(sql))
    waiting = "SELECT pid FROM pg_stat_activity WHERE wait_event = 'SyncRep' AND usename = 'app'"
    ((pid,),) = wait_until(lambda: database.sql(waiting))

    def finish():
        assert database.sql(waiting) == [(pid,)], "the commit was acknowledged without a standby"
        writer.cancel()
        assert writer.read_until().error is None

    return finish


@pytest.mark.parametrize("consistency", ["fresh", "strict"])
def test_a_commit_delivered_before_it_is_visible_is_seen_once_it_is(
    dedicated_database, seawall, consistency
):
    database = dedicated_database(**MISSING_STANDBY)
    database.sql("ALTER ROLE seawall SET synchronous_commit = on")
    diff_client = DifferentialClient(
        seawall(
            sample_schema.build_prefix(f"consistency = {consistency}"),
            database,
            **SHORT_LAG_OPTIONS,
        )
    )
    old = diff_client.assert_cache_hit(*READS)

    finish = commit_invisibly(database, WRITES)
    diff_client.assert_reply_unchanged(*READS)
    finish()

    if consistency == "strict":
        assert diff_client.assert_same_reply(*READS) != old
    else:
        assert diff_client.wait_until_same_reply(*READS) != old
    diff_client.assert_cache_hit(*READS)


def test_a_commit_that_is_invisible_and_never_delivered_is_seen(dedicated_database, seawall):
    """Creating a slot waits for two generations of transactions, and delivers no earlier commit."""
    database = dedicated_database(**MISSING_STANDBY)
    node = seawall(sample_schema.build_prefix(), database, ready=False, **SHORT_LAG_OPTIONS)
    node.stop()
    first, second = database.wire(), database.wire()
    awaited = "SELECT transactionid::text FROM pg_locks WHERE NOT granted"

    def open_transaction(client):
        return client.run("BEGIN", "SELECT pg_current_xact_id()").rows[0][0].decode()

    xid = open_transaction(first)
    node.start()
    wait_until(lambda: (xid,) in database.sql(awaited))
    xid = open_transaction(second)
    first.run("COMMIT")
    wait_until(lambda: (xid,) in database.sql(awaited))
    finish = commit_invisibly(database, WRITES)
    second.run("COMMIT")
    diff_client = DifferentialClient(node)
    diff_client.assert_reply_unchanged(*READS)

    finish()

    assert len(diff_client.wait_until_same_reply(*READS).rows) == 2
    assert len(diff_client.assert_cache_hit(*READS).rows) == 2


@pytest.mark.parametrize("names", ["*", "ANY 1 (nobody, *)"])
def test_the_change_stream_never_acts_as_a_synchronous_standby(dedicated_database, seawall, names):
    database = dedicated_database(**MISSING_STANDBY)
    diff_client = DifferentialClient(
        seawall(sample_schema.build_prefix(), database, **SHORT_LAG_OPTIONS)
    )
    diff_client.assert_cache_hit(*READS)
    finish = commit_invisibly(database, WRITES)

    database.server.configure(synchronous_standby_names=names)
    diff_client.assert_reply_unchanged(*READS)
    finish()
    diff_client.wait_until_same_reply(*READS)

    finish = commit_invisibly(database, rename_product(42, "again"))
    diff_client.assert_reply_unchanged(*READS)
    finish()
    diff_client.wait_until_same_reply(*READS)


def test_a_killed_node_retains_no_wal(db, sample_node):
    node = sample_node()
    slots = "SELECT count(*) FROM pg_replication_slots WHERE database = current_database()"
    assert db.fetch_value(slots) == 1

    node.kill()

    wait_until(lambda: db.fetch_value(slots) == 0)


def test_the_slot_advances_when_only_another_database_is_written(db, sample_node):
    sample_node()
    db.server.sql("CREATE TEMP TABLE elsewhere AS SELECT generate_series(1, 100); DISCARD TEMP")
    written = db.fetch_value("SELECT pg_current_wal_lsn()::text")
    advanced_query = "SELECT restart_lsn > %s::pg_lsn FROM pg_replication_slots WHERE database = %s"

    def has_advanced():
        db.server.sql("CHECKPOINT")
        return db.sql(advanced_query, (written, db.dbname)) == [(True,)]

    wait_until(has_advanced)


def test_on_an_idle_database_the_heartbeat_writes_nothing(dedicated_database, seawall):
    database = dedicated_database()
    diff_client = DifferentialClient(
        seawall(sample_schema.build_prefix(), database, **SHORT_LAG_OPTIONS)
    )
    diff_client.assert_write_visible(rename_product(), select_product())

    def is_wal_idle():
        lsn_query = "SELECT pg_current_wal_insert_lsn()"
        before = database.fetch_value(lsn_query)
        diff_client.assert_reply_unchanged(select_product())
        return database.fetch_value(lsn_query) == before

    wait_until(is_wal_idle, timeout=20)
    diff_client.assert_cache_hit(select_product())


def test_with_no_free_slot_a_node_relays_and_tries_again_with_backoff(dedicated_database, seawall):
    database = dedicated_database(max_replication_slots=1, log_replication_commands="on")
    database.sql("SELECT pg_create_physical_replication_slot('taken')")
    started = time.monotonic()
    node = seawall(
        sample_schema.build_prefix(), database, startup_timeout="1s", **SHORT_LAG_OPTIONS
    )
    diff_client = DifferentialClient(node)

    diff_client.assert_relayed(select_product())
    attempts = database.server.read_log().count("all replication slots are in use")
    assert 1 <= attempts <= 10 * (time.monotonic() - started)
    assert "slot" in node.read_log()

    database.sql("SELECT pg_drop_replication_slot('taken')")
    diff_client.assert_write_visible(rename_product(), select_product())


def test_a_restarted_node_does_not_serve_what_changed_while_it_was_stopped(db, redis, sample_node):
    node = sample_node(**LONG_TIMEOUT_OPTIONS)
    DifferentialClient(node).assert_cache_hit(*READS)
    wait_until(lambda: redis.list_entries("product:42"))

    node.stop()
    db.sql(WRITES)
    node.start()

    assert len(DifferentialClient(node).assert_cache_hit(*READS).rows) == 2
