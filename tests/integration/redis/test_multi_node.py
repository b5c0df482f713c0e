"""Several nodes on one Redis. PostgreSQL counts the loads."""

import struct
import time

import pytest

import sample_schema
from harness import LONG_TIMEOUT_OPTIONS, Seawall, suspend_processes, wait_until, wire
from harness.multi_node import (
    PeerChannel,
    count_loads,
    get_expected_names,
    read_product_names,
    wait_for_lock_release,
)

pytestmark = pytest.mark.concurrency

KEYS = range(1, 41)
LEASE = 2.0


@pytest.fixture
def start_node(sample_node):
    return lambda *policy, **options: sample_node(
        *policy, **{**LONG_TIMEOUT_OPTIONS, "workers": 1, **options}
    )


@pytest.fixture
def start_three_nodes(start_node):
    """Three nodes that have each served a read, with the same lines in their prefix."""

    def start_all(*policy):
        nodes = [start_node(*policy, setup=number == 0) for number in range(3)]
        for node in nodes:
            read_product_names(node, [100])
        return nodes

    return start_all


def send_reads(nodes, key, clients=1):
    """Sends reads whose answers are collected later."""
    connections = [node.wire() for node in nodes for _ in range(clients)]
    for client in connections:
        client.send(wire.query(sample_schema.select_product(key, "name")))
    return connections


def receive_names(clients):
    return {client.read_until().rows[0][0].decode() for client in clients}


def count_lock_attempts(redis):
    return redis.client.info("commandstats")["cmdstat_set"]["calls"]


def wait_for_lock_polling(redis):
    before = count_lock_attempts(redis)
    wait_until(lambda: count_lock_attempts(redis) > before + 20, "nodes to wait for the lock")


def test_a_stampede_is_one_load_even_if_it_outlasts_the_lease(db, redis, start_three_nodes):
    nodes = start_three_nodes()
    before = db.count_selects("products")

    with db.lock_table("products"):
        clients = send_reads(nodes, 42, clients=10)
        wait_until(lambda: db.count_blocked_queries("products"))
        wait_for_lock_polling(redis)
        time.sleep(LEASE * 1.25)
        assert db.count_blocked_queries("products") == 1

    assert receive_names(clients) == {"product 42"}
    assert db.count_selects("products") - before == 1
    wait_until(lambda: not redis.list_locks())


def test_one_node_takes_over_from_a_killed_lock_holder(db, redis, start_three_nodes):
    holder, *others = start_three_nodes()
    before = db.count_selects("products")

    with db.lock_table("products"):
        send_reads([holder], 42)
        wait_until(lambda: db.count_blocked_queries("products"))
        clients = send_reads(others, 42, clients=5)
        wait_for_lock_polling(redis)
        backend = db.fetch_value("SELECT pid FROM pg_locks WHERE NOT granted")
        holder.kill()
        db.sql("SELECT pg_terminate_backend(%s, 60000)", (backend,))
        wait_until(lambda: db.count_blocked_queries("products"), "the lease to expire", 10 * LEASE)
        wait_for_lock_polling(redis)

    assert receive_names(clients) == {"product 42"}
    assert db.count_selects("products") - before == 1


def test_a_rolling_restart_loads_only_what_changed(db, redis, start_three_nodes):
    nodes = start_three_nodes()
    assert count_loads(nodes, KEYS) == len(KEYS)
    expected = get_expected_names(KEYS)

    for key, node in enumerate(nodes, start=1):
        node.stop()
        db.sql(sample_schema.rename_product(key))
        expected[key - 1] = "changed"
        node.start()

        before = db.count_selects("products")
        assert read_product_names(node, KEYS) == expected
        assert db.count_selects("products") - before == 1


def test_the_invalidation_state_of_many_keys_and_joined_tables_is_transferred(
    db, redis, start_node
):
    first = start_node()
    joined = "SELECT c.name FROM products p JOIN categories c ON c.id = category WHERE p.id = 70"
    assert first.wire().run(joined).rows == [(b"category 1",)]
    read_product_names(first, KEYS)
    wait_for_lock_release(redis)
    first.wire().run(
        "INSERT INTO products (id) SELECT generate_series(1001, 31000)",
        "UPDATE products SET name = 'changed' WHERE id <= 20",
        "UPDATE categories SET name = 'moved' WHERE id = 1",
    )

    second = start_node(setup=False)

    second.wait_for_log("took over a peer's change stamps")
    before = db.count_selects("products")
    assert read_product_names(second, KEYS) == ["changed"] * 20 + get_expected_names(KEYS[20:])
    # Each unchanged key shares an invalidation slot with one of the 30,000 with probability 1/70.
    assert 20 <= db.count_selects("products") - before <= 25
    assert second.wire().run(joined).rows == [(b"moved",)]


def test_a_delete_or_truncate_before_the_join_is_seen(db, redis, start_node):
    first = start_node("bloom = off")
    read_product_names(first, KEYS)
    wait_for_lock_release(redis)
    first.wire().run("DELETE FROM products WHERE id = 1")
    second = start_node("bloom = off", setup=False)
    assert read_product_names(second, [1, 2]) == get_expected_names([2])

    db.sql("TRUNCATE products")

    assert read_product_names(start_node("bloom = off", setup=False), KEYS) == []


def test_a_reconnected_change_stream_gets_missed_invalidations_from_a_peer(db, redis, start_node):
    first = start_node()
    (sender_pid,) = db.list_wal_sender_pids()
    second = start_node(setup=False)
    count_loads([first, second], KEYS)

    with suspend_processes(first.pid):
        db.sql("SELECT pg_terminate_backend(%s, 60000)", (sender_pid,))
        db.sql(sample_schema.rename_product(1))

    first.wait_for_log("took over a peer's change stamps")
    before = db.count_selects("products")
    assert read_product_names(first, KEYS) == ["changed", *get_expected_names(KEYS[1:])]
    assert db.count_selects("products") - before == 1


def test_a_restarted_node_without_peers_rejects_older_redis_entries(db, redis, start_node):
    node = start_node()
    count_loads([node], KEYS)
    node.stop()
    db.sql(sample_schema.rename_product(1))
    node.start()

    assert read_product_names(node, KEYS) == ["changed", *get_expected_names(KEYS[1:])]


@pytest.mark.parametrize(
    "forge",
    [
        lambda old, since: old,
        lambda old, since: old[:8] + struct.pack(">Q", since) + old[16:],
        lambda old, since: old[:5],
    ],
    ids=["old", "forged start LSN", "truncated"],
)
def test_an_invalid_state_snapshot_causes_no_stale_answer(db, redis, start_node, forge):
    node = start_node()
    count_loads([node], [1])
    channel = PeerChannel(redis, db)
    old = channel.fetch_state_snapshot()
    node.stop()
    db.sql(sample_schema.rename_product(1))

    new_node = start_node(setup=False, ready=False)
    channel.offer_state_snapshot(
        lambda since: forge(old, since), lambda: "outdated" in new_node.read_log()
    )

    assert read_product_names(new_node, [1]) == ["changed"]


def test_cold_nodes_scan_one_at_a_time_and_load_each_key_once(db, redis, start_node):
    start_node().stop()
    scans = "SELECT wait_event FROM pg_stat_activity WHERE datname = current_database()"
    scans += " AND application_name = 'seawall scan' ORDER BY 1"
    with db.connect("postgres") as lock_holder:
        lock_holder.execute("SELECT pg_advisory_lock(hashtextextended('seawall filter scan', 0))")
        nodes = [start_node(setup=False, ready=False) for _ in range(3)]
        wait_until(lambda: db.sql(scans) == [("advisory",)] * 3, "each node to wait for the lock")
        with db.lock_table("products"):
            lock_holder.close()
            wait_until(lambda: db.sql(scans) == [("advisory",), ("advisory",), ("relation",)])

    for node in nodes:
        node.wait_until_ready()
    assert count_loads(nodes, KEYS) == len(KEYS)


def test_a_key_hot_only_in_the_sum_is_hot_everywhere_and_refreshed_once(
    db, redis, start_three_nodes
):
    nodes = start_three_nodes("hot = 30/10m", "local = hot")
    channel = PeerChannel(redis, db)
    for node in nodes:
        read_product_names(node, [42] * 10)
    assert nodes[0].count_answers("local") == 0
    channel.wait_for_hot_key_count(30)
    channel.discover_nodes(len(nodes))

    for node in nodes:
        read_product_names(node, [42] * 10)
        assert node.count_answers("local") > 0

    before = db.count_selects("products")
    db.sql(sample_schema.rename_product(42))
    wait_until(lambda: db.count_selects("products") > before, "a background refresh")
    for node in nodes:
        wait_until(lambda: read_product_names(node, [42]) == ["changed"])
    assert db.count_selects("products") - before == 1


def test_a_peers_longer_ttl_or_weaker_consistency_is_not_inherited(db, redis, start_node):
    long_ttl_node = start_node("ttl = 1d")
    short_ttl_node = start_node("ttl = 100ms", "jitter = 0%", setup=False)
    until_expiry_node = start_node("consistency = until_expiry", setup=False)
    count_loads([long_ttl_node], [1])
    time.sleep(0.25)
    assert count_loads([short_ttl_node], [1]) == 1

    count_loads([until_expiry_node], [2])
    long_ttl_node.wire().run(sample_schema.rename_product(2))
    assert read_product_names(until_expiry_node, [2]) == get_expected_names([2])
    assert read_product_names(long_ttl_node, [2]) == ["changed"]


def test_messages_of_an_unknown_version_or_kind_are_ignored(db, redis, start_node):
    node = start_node("local = off")
    count_loads([node], [1])
    wait_for_lock_release(redis)
    channel = PeerChannel(redis, db)
    purge_of_all = PeerChannel.encode_purge_of_all()

    channel.publish(channel.encode(b"P", purge_of_all, version=3))
    channel.publish(channel.encode(b"?", purge_of_all))
    for kind in (b"H", b"W", b"O", b"D", b"F"):
        channel.publish(channel.encode(kind, b"\xff" * 29, token=1))
    channel.discover_nodes()
    assert count_loads([node], [1]) == 0

    channel.publish(channel.encode(b"P", purge_of_all))
    channel.discover_nodes()
    assert count_loads([node], [1]) == 1
    assert node.get_metric("seawall_redis_rejected_values_total") == 0


def test_two_databases_on_one_redis_never_mix(postgres, redis, start_node):
    other = postgres.create_database()
    try:
        other.sql(sample_schema.SCHEMA + "UPDATE products SET name = 'other'")
        first_node = start_node("local = off")
        with Seawall(
            other, sample_schema.build_prefix("local = off"), redis, **LONG_TIMEOUT_OPTIONS
        ) as second_node:
            for _ in range(2):
                assert read_product_names(first_node, KEYS) == get_expected_names(KEYS)
                assert read_product_names(second_node, KEYS) == ["other"] * len(KEYS)
            assert (
                first_node.database.count_selects("products")
                == other.count_selects("products")
                == len(KEYS)
            )
            assert len(redis.client.pubsub_channels()) == 2
    finally:
        other.drop()
