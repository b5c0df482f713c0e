"""Large transactions are streamed before they commit, and take effect only at their commit."""

import pytest

import sample_schema
from harness import LONG_TIMEOUT_OPTIONS, DifferentialClient, wait_until
from sample_schema import rename_product, select_product

# INVALIDATOR_DEFAULT_LIMITS.keys_per_transaction
KEY_LIMIT = 1 << 18
SCHEMA = """
    CREATE TABLE padding (content text);
    CREATE TABLE events (id int PRIMARY KEY);
"""
PREFIXES = sample_schema.build_prefix() + "[prefix event]\ntable = events\nkey = id\n"
# Exceeds logical_decoding_work_mem, so PostgreSQL streams all earlier changes of the transaction.
PADDING = "INSERT INTO padding SELECT repeat('x', 1000) FROM generate_series(1, 200)"


@pytest.fixture
def start_node(db, seawall):
    db.sql(sample_schema.SCHEMA + SCHEMA)
    db.sql(f"ALTER DATABASE {db.dbname} SET logical_decoding_work_mem = '64kB'")
    return lambda sections=PREFIXES: seawall(sections, **LONG_TIMEOUT_OPTIONS)


def get_slot_statistic(db, column):
    return db.fetch_value(
        f"SELECT {column} FROM pg_stat_replication_slots JOIN pg_replication_slots"
        " USING (slot_name) WHERE database = current_database()"
    )


def wait_for_delivery(node):
    """After a commit through the node, a hit proves that all earlier WAL has been processed."""
    diff_client = DifferentialClient(node)
    diff_client.proxied.run(rename_product(100))
    diff_client.assert_cache_hit(select_product(100))


def stream_changes(node, client, *statements):
    """Runs `statements` in the open transaction of `client`, and waits until the node has them."""
    block_count = get_slot_statistic(node.database, "stream_count")
    client.run(*statements, PADDING)
    wait_for_delivery(node)
    wait_until(lambda: get_slot_statistic(node.database, "stream_count") > block_count)


def count_filter_builds(node, prefix):
    return node.read_log().count(f"prefix {prefix}: built a Bloom filter")


def wait_for_new_filter(node, prefix):
    """The second build that ends from now on also began after now."""
    expected = count_filter_builds(node, prefix) + 2
    wait_until(lambda: count_filter_builds(node, prefix) >= expected)


def insert_events(first, count):
    return f"INSERT INTO events SELECT generate_series({first}, {first + count - 1})"


def select_event(key):
    return f"SELECT id FROM events WHERE id = {key}"


def test_a_large_transaction_is_not_spilled_with_default_settings(db, sample_node):
    db.sql(SCHEMA)
    node = sample_node(**LONG_TIMEOUT_OPTIONS)

    db.sql("INSERT INTO padding SELECT repeat('x', 1000) FROM generate_series(1, 70000)")
    wait_for_delivery(node)

    wait_until(lambda: get_slot_statistic(db, "total_bytes") > 70_000_000)
    assert get_slot_statistic(db, "spill_bytes") == 0


def test_a_commit_invalidates_only_the_streamed_keys(start_node):
    node = start_node()
    diff_client, writer = DifferentialClient(node), node.wire()
    reads = [select_product(key) for key in (1, 2, 3, 5000, 5001)]
    stream_changes(
        node,
        writer,
        "BEGIN",
        rename_product(1),
        "DELETE FROM products WHERE id = 2",
        "UPDATE products SET id = 5001 WHERE id = 3",
        "INSERT INTO products VALUES (5000)",
        "SELECT pg_logical_emit_message(true, 'test', 'transactional')",
        "SELECT pg_logical_emit_message(false, 'test', 'not transactional')",
    )
    diff_client.assert_cache_hit(*reads, select_product(42))

    writer.run("COMMIT")

    diff_client.assert_same_reply(*reads)
    wait_for_delivery(node)
    assert diff_client.is_hit(select_product(42))
    assert "was lost" not in node.read_log()


def test_interleaved_transactions_commit_and_abort_independently(start_node):
    node = start_node()
    diff_client = DifferentialClient(node)
    first, second, aborted = node.wire(), node.wire(), node.database.wire()
    for key, client in enumerate([first, second, aborted], 1):
        stream_changes(node, client, "BEGIN", rename_product(key))
    stream_changes(node, first, rename_product(4))
    diff_client.assert_cache_hit(*map(select_product, range(1, 5)))

    aborted.run("ROLLBACK")
    second.run("COMMIT")
    diff_client.assert_cache_hit(select_product(2))
    wait_for_delivery(node)
    assert diff_client.is_hit(select_product(1), select_product(3), select_product(4))

    first.run("COMMIT")
    diff_client.assert_same_reply(*map(select_product, range(1, 5)))


def test_an_aborted_subtransaction_keeps_the_other_changes(start_node):
    node = start_node()
    diff_client, writer = DifferentialClient(node), node.wire()
    stream_changes(node, writer, "BEGIN", rename_product(1), "SAVEPOINT s", rename_product(2))
    stream_changes(node, writer, "ROLLBACK TO s", rename_product(3), "RELEASE s")
    diff_client.assert_cache_hit(*map(select_product, (1, 2, 3)))

    writer.run("COMMIT")

    diff_client.assert_same_reply(*map(select_product, (1, 2, 3)))


@pytest.mark.parametrize("outcome", ["COMMIT", "ROLLBACK"])
def test_a_prepared_transaction_takes_effect_when_it_commits(start_node, outcome):
    node = start_node()
    diff_client, writer = DifferentialClient(node), node.database.wire()
    stream_changes(node, writer, "BEGIN", rename_product(1), "INSERT INTO products VALUES (5000)")
    writer.run(rename_product(2), "PREPARE TRANSACTION 'streamed'")
    reads = [select_product(1), select_product(2), select_product(5000)]
    before = diff_client.assert_cache_hit(*reads)

    diff_client.proxied.run(f"{outcome} PREPARED 'streamed'")

    assert (diff_client.assert_same_reply(*reads) != before) == (outcome == "COMMIT")


def test_a_streamed_truncate_invalidates_every_key(db, start_node):
    db.sql(insert_events(1, 10))
    node = start_node()
    diff_client, writer = DifferentialClient(node, table="events"), node.wire()
    diff_client.assert_cache_hit(select_event(1), select_event(20))
    stream_changes(node, writer, "BEGIN", "TRUNCATE events", insert_events(20, 1))

    writer.run("COMMIT")

    assert diff_client.assert_same_reply(select_event(1), select_event(20)).rows == [(b"20",)]


def test_the_relation_message_of_an_aborted_transaction_is_not_used_afterwards(db, start_node):
    node = start_node()
    diff_client, writer = DifferentialClient(node), db.wire("postgres")
    diff_client.assert_write_visible(rename_product(1, "before"), select_product(1))
    writer.run("BEGIN", "ALTER TABLE products RENAME id TO old_id")
    writer.run("ALTER TABLE products ADD id int DEFAULT 7", "INSERT INTO products VALUES (5000)")
    block_count = get_slot_statistic(db, "stream_count")
    writer.run(PADDING)
    db.sql(insert_events(1, 1))
    wait_until(lambda: get_slot_statistic(db, "stream_count") > block_count)

    writer.run("ROLLBACK")

    diff_client.assert_write_visible(rename_product(1, "after"), select_product(1))
    diff_client.assert_write_visible("INSERT INTO products VALUES (5000)", select_product(5000))


def test_an_uncommitted_publication_change_hides_no_commit(db, start_node):
    node = start_node()
    diff_client, writer = DifferentialClient(node, table="events"), db.wire("postgres")
    stream_changes(
        node, writer, "BEGIN", "ALTER PUBLICATION seawall DROP TABLE events", insert_events(1, 1)
    )

    diff_client.assert_write_visible(insert_events(2, 1), select_event(2))


def test_a_prefix_added_before_the_commit_sees_the_streamed_rows(db, start_node):
    node = start_node()
    db.sql("GRANT SELECT (name) ON products TO seawall")
    diff_client, writer = DifferentialClient(node), node.wire()
    stream_changes(
        node, writer, "BEGIN", rename_product(1, "streamed"), "INSERT INTO products VALUES (5000)"
    )
    node.sections = "[prefix named]\ntable = products\nkey = name\n" + PREFIXES
    assert "reloaded" in node.reload()
    wait_until(lambda: count_filter_builds(node, "named"))
    reads = [f"SELECT id FROM products WHERE name = '{name}'" for name in ("streamed", "product 1")]
    diff_client.assert_cache_hit(*reads, select_product(1), select_product(5000))

    writer.run("COMMIT")

    diff_client.assert_same_reply(*reads, select_product(1), select_product(5000))


@pytest.mark.parametrize("row_count", [10, KEY_LIMIT + 1000], ids=["buffered", "overflowed"])
def test_a_filter_built_before_the_commit_hides_no_streamed_row(start_node, row_count):
    node = start_node(PREFIXES + "bloom_rebuild = 100ms\n")
    diff_client, writer = DifferentialClient(node, table="events"), node.wire()
    stream_changes(node, writer, "BEGIN", insert_events(1, row_count))
    wait_for_new_filter(node, "event")
    reads = [select_event(key) for key in (1, 2, row_count)]
    diff_client.assert_cache_hit(*reads)
    assert node.count_answers("bloom") > 0

    writer.run("COMMIT")

    wait_for_delivery(node)
    assert len(diff_client.assert_same_reply(*reads).rows) == 3


def test_a_transaction_past_the_key_limit_invalidates_only_its_own_table(db, start_node):
    db.sql(insert_events(1, KEY_LIMIT + 1000))
    node = start_node()
    products, events, writer = (
        DifferentialClient(node),
        DifferentialClient(node, table="events"),
        node.wire(),
    )
    stream_changes(node, writer, "BEGIN", "DELETE FROM events WHERE id > 1", insert_events(-5, 1))
    reads = [select_event(key) for key in (2, KEY_LIMIT + 1000, -5)]
    events.assert_cache_hit(*reads)
    products.assert_cache_hit(select_product(42))

    writer.run("COMMIT")

    wait_for_delivery(node)
    assert events.assert_same_reply(*reads).rows == [(b"-5",)]
    assert products.is_hit(select_product(42))
