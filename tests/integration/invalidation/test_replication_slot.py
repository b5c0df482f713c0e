"""The replication slot ends with its node, and retains no more WAL than max_wal_retention."""

import concurrent.futures
import contextlib
import re
import signal
import threading
import time

import pytest

import sample_schema
from harness import (
    SHORT_LAG_OPTIONS,
    DifferentialClient,
    run_seawall,
    suspend_processes,
    wait_until,
)
from harness.browser import open_browser
from sample_schema import rename_product, select_product

BLOCKER_PID = "seawall_blocking_transaction_pid"
BLOCKER_AGE = "seawall_blocking_transaction_age_seconds"
SLOT_DROPS = "seawall_slot_drops_total"
RETAINED_BYTES = "seawall_wal_retained_bytes"
RETENTION_LIMIT = "seawall_wal_retention_limit_bytes"
MEGABYTE = 2**20


@contextlib.contextmanager
def open_write_transaction(database):
    """Yields its pid. It runs in another database, as a role whose activity Seawall cannot see."""
    with database.server.connect_as_admin() as connection, connection.transaction(
        force_rollback=True
    ):
        connection.execute("CREATE TEMP TABLE uncommitted ()")
        yield connection.info.backend_pid


def count_slots_and_senders(database):
    return database.fetch_value(
        "SELECT (SELECT count(*) FROM pg_replication_slots WHERE database = current_database())"
        " + (SELECT count(*) FROM pg_stat_activity"
        "    WHERE backend_type = 'walsender' AND datname = current_database())"
    )


def wait_for_slot_release(database, **options):
    wait_until(lambda: count_slots_and_senders(database) == 0, "the slot's release", **options)


def wait_for_blocked_creation(database):
    query = (
        "SELECT pid FROM pg_stat_activity WHERE backend_type = 'walsender'"
        " AND datname = current_database() AND wait_event = 'transactionid'"
    )
    wait_until(lambda: database.sql(query), "the slot's creation to wait for a transaction")


def write_wal(database, megabytes):
    database.sql(
        "SELECT pg_logical_emit_message(true, 'padding', repeat('x', %s))", (megabytes * MEGABYTE,)
    )


def count_creations(database):
    """Needs log_replication_commands."""
    return database.server.read_log().count("replication command: CREATE_REPLICATION_SLOT")


@pytest.mark.parametrize("signal_number", [signal.SIGTERM, signal.SIGKILL])
def test_a_node_that_exits_during_slot_creation_leaves_no_slot(db, sample_node, signal_number):
    node = sample_node(ready=False)
    node.stop()

    with open_write_transaction(db):
        node.start()
        wait_for_blocked_creation(db)
        node.terminate(signal_number)

        wait_for_slot_release(db, timeout=2)


def test_the_log_metrics_page_and_check_name_the_blocking_transaction(db, sample_node):
    started_at = time.monotonic()
    with open_write_transaction(db) as pid:
        node = sample_node(ready=False)
        result = run_seawall("check", node.config_path)
        node.wait_for_metric(BLOCKER_PID, pid)

        assert result.returncode == 1 and "all is in place" not in result.stdout
        for output in (result.stdout, node.read_log()):
            age = re.search(rf"\(pid {pid}, open for at least (\d+) s\)", output)[1]
            assert 1 <= int(age) <= time.monotonic() - started_at
        assert 1 <= node.get_metric(BLOCKER_AGE) <= time.monotonic() - started_at
        with open_browser() as browser:
            browser.get(f"http://{node.host}:{node.http_port}/")
            script = "return document.querySelector('#health').textContent"
            pattern = rf"Caching waits forpid {pid}Transaction ageat least \d+ s"
            wait_until(lambda: re.search(pattern, browser.execute_script(script)))

    node.wait_for_metric(BLOCKER_PID, 0)
    DifferentialClient(node).assert_write_visible(rename_product(), select_product())
    assert run_seawall("check", node.config_path).returncode == 0


def test_check_passes_with_a_note_if_the_transaction_delays_no_node(db, sample_node):
    node = sample_node()
    with open_write_transaction(db) as pid:
        result = run_seawall("check", node.config_path)

    assert result.returncode == 0
    assert f"(pid {pid}, open for at least" in result.stdout


def test_the_age_is_exact_if_the_login_may_see_it(dedicated_database, seawall):
    database = dedicated_database()
    database.sql("GRANT pg_read_all_stats TO seawall")

    with open_write_transaction(database) as pid:
        node = seawall(sample_schema.build_prefix(), database, ready=False)
        node.wait_for_metric(BLOCKER_PID, pid)

    assert re.search(rf"\(pid {pid}, open for \d+ s\)", node.read_log())


def test_a_blocking_prepared_transaction_is_named(dedicated_database, seawall):
    database = dedicated_database()
    database.sql("BEGIN; CREATE TABLE uncommitted (); PREPARE TRANSACTION 'open'")
    xid = database.fetch_value("SELECT transaction::text FROM pg_prepared_xacts")
    node = seawall(sample_schema.build_prefix(), database, ready=False)

    assert f"prepared transaction {xid} (" in run_seawall("check", node.config_path).stdout
    node.wait_for_log(f"prepared transaction {xid} (")
    assert node.get_metric("seawall_blocking_transaction_xid") == int(xid)

    database.sql("ROLLBACK PREPARED 'open'")
    DifferentialClient(node).assert_cache_hit(select_product())


def test_a_transaction_that_delays_a_newly_published_table_is_named(db, sample_node):
    node = sample_node()
    db.sql("CREATE TABLE tags (name text PRIMARY KEY)")

    with open_write_transaction(db) as pid:
        node.sections += "[prefix tag]\ntable = tags\nkey = name\n"
        node.write_config()
        node.setup()
        node.reload()

        node.wait_for_metric(BLOCKER_PID, pid)
        assert f"(pid {pid}, " in node.read_log()
        assert node.get_metric("seawall_prefix_cached", prefix="tag") == 0

    node.wait_for_metric("seawall_prefix_cached", 1, prefix="tag")
    node.wait_for_metric(BLOCKER_PID, 0)


def test_transactions_that_overlap_and_outlast_the_timeout_let_the_node_cache(
    dedicated_database, seawall
):
    """Each lasts 2 s, and one starts every 0.5 s. The first lock_timeout is 1 s."""
    database = dedicated_database(wal_sender_timeout="1s")
    finished = threading.Event()

    def repeat_transactions(start_delay):
        finished.wait(start_delay)
        while not finished.is_set():
            with open_write_transaction(database):
                finished.wait(2)

    with concurrent.futures.ThreadPoolExecutor(4) as executor:
        writers = [executor.submit(repeat_transactions, index / 2) for index in range(4)]
        try:
            node = seawall(sample_schema.build_prefix(), database, ready=False)
            node.wait_for_metric("seawall_prefix_cached", 1)
        finally:
            finished.set()
    for writer in writers:
        writer.result()
    assert "lock timeout" in node.read_log()


def test_after_a_lock_timeout_no_slot_is_created_until_the_transaction_ends(
    dedicated_database, seawall
):
    database = dedicated_database(wal_sender_timeout="1s", log_replication_commands="on")

    with open_write_transaction(database):
        node = seawall(sample_schema.build_prefix(), database, ready=False)
        node.wait_for_log("lock timeout")
        age = node.get_metric(BLOCKER_AGE)
        wait_until(lambda: node.get_metric(BLOCKER_AGE) > age + 3)

        assert (count_creations(database), count_slots_and_senders(database)) == (1, 0)
        DifferentialClient(node).assert_relayed(select_product())

    DifferentialClient(node).assert_cache_hit(select_product())


@pytest.mark.parametrize("phase", ["creating", "created", "streaming"])
def test_the_server_releases_the_slot_of_a_stalled_node(dedicated_database, seawall, phase):
    database = dedicated_database(wal_sender_timeout="2s")

    with contextlib.ExitStack() as transaction:
        transaction.enter_context(open_write_transaction(database))
        node = seawall(sample_schema.build_prefix(), database, ready=False, **SHORT_LAG_OPTIONS)
        wait_for_blocked_creation(database)
        if phase == "streaming":
            transaction.close()
            DifferentialClient(node).assert_cache_hit(select_product())
        with suspend_processes(node.pid):
            if phase == "created":
                transaction.close()
            wait_for_slot_release(database)
            database.sql(rename_product())

    diff_client = DifferentialClient(node)
    diff_client.assert_same_reply(select_product())
    diff_client.assert_cache_hit(select_product())


def test_a_slot_over_max_wal_retention_is_dropped_until_the_transaction_ends(
    dedicated_database, seawall
):
    database = dedicated_database(log_replication_commands="on")
    node = seawall(
        sample_schema.build_prefix(), database, max_wal_retention="4MB", **SHORT_LAG_OPTIONS
    )
    diff_client = DifferentialClient(node)
    reads = [select_product(), select_product(sample_schema.ABSENT_KEY)]
    diff_client.assert_cache_hit(*reads)

    with open_write_transaction(database) as pid:
        write_wal(database, 2)
        wait_until(lambda: node.get_metric(RETAINED_BYTES) > 2 * MEGABYTE)
        diff_client.assert_cache_hit(*reads)
        assert (node.get_metric(SLOT_DROPS), node.get_metric(BLOCKER_PID)) == (0, 0)

        write_wal(database, 3)
        wait_for_slot_release(database)
        database.sql(
            f"{rename_product()}; INSERT INTO products VALUES ({sample_schema.ABSENT_KEY})"
        )
        assert len(diff_client.assert_relayed(*reads).rows) == 2

        # Neither a new catalog nor the end of the backoff creates a slot.
        database.sql("ALTER TABLE categories ADD COLUMN description text")
        age = node.get_metric(BLOCKER_AGE)
        wait_until(lambda: node.get_metric(BLOCKER_AGE) > age + 2)
        assert (count_creations(database), count_slots_and_senders(database)) == (1, 0)
        assert (node.get_metric(SLOT_DROPS), node.get_metric(RETAINED_BYTES)) == (1, 0)
        assert "over max_wal_retention (4 MB)" in node.read_log()
        assert f"(pid {pid}, " in node.read_log()
        assert node.get_http_status("/readyz") == 200

    assert len(diff_client.assert_cache_hit(*reads).rows) == 2
    diff_client.assert_write_visible(rename_product(42, "again"), *reads)


def test_max_wal_retention_applies_during_slot_creation(db, sample_node):
    with open_write_transaction(db):
        node = sample_node(ready=False, max_wal_retention="1MB")
        wait_for_blocked_creation(db)

        write_wal(db, 2)

        node.wait_for_metric(SLOT_DROPS, 1)
        wait_for_slot_release(db)
    DifferentialClient(node).assert_cache_hit(select_product())


def test_the_delay_before_a_new_slot_doubles_while_drops_recur(db, sample_node):
    node = sample_node(max_wal_retention="1MB")

    for drop_count, min_delay in enumerate([1, 2, 4], start=1):
        written_at = time.monotonic()
        # The open transaction keeps the slot from advancing past the WAL.
        with open_write_transaction(db):
            write_wal(db, 2)
            node.wait_for_metric(SLOT_DROPS, drop_count)
        node.wait_for_metric("seawall_prefix_cached", 1)

        assert time.monotonic() - written_at > min_delay


def test_the_default_limit_follows_max_wal_size_and_a_reload_overrides_it(
    dedicated_database, seawall
):
    database = dedicated_database(max_wal_size="64MB")
    node = seawall(sample_schema.build_prefix(), database)
    node.wait_for_metric(RETENTION_LIMIT, 256 * MEGABYTE)

    database.server.configure(max_wal_size="2GB")
    node.wait_for_metric(RETENTION_LIMIT, 8192 * MEGABYTE)

    node.options["max_wal_retention"] = "100MB"
    node.reload()
    node.wait_for_metric(RETENTION_LIMIT, 100 * MEGABYTE)
