"""Reading Redis reveals no row, and writing to it without the cache secret changes no answer."""

import os
import struct
import time

import pytest

from harness import LONG_TIMEOUT_OPTIONS, slow_clock, wait_until, wire
from harness.multi_node import (
    PeerChannel,
    count_loads,
    read_product_names,
    wait_for_lock_release,
)
from sample_schema import rename_product

REJECTED = "seawall_redis_rejected_values_total"
NO_SECRET = "no cache secret; run seawall setup"


@pytest.fixture
def start_node(sample_node):
    """Without a local tier by default, so that every hit comes from Redis."""

    def start(*policy, **options):
        options = {**LONG_TIMEOUT_OPTIONS, "admin_users": "app", **options}
        return sample_node(*(policy or ["local = off"]), **options)

    return start


def store_entry(node, redis, key):
    """Returns the Redis key of the product's entry."""
    assert count_loads([node], [key]) == 1
    wait_for_lock_release(redis)
    (name,) = redis.list_entries(f"product:{key}")
    return name


def replace_secret(db, redis, node):
    """Returns when `node` uses Redis with the new secret."""
    old_channels = redis.client.pubsub_channels()
    db.sql(
        "CREATE OR REPLACE FUNCTION seawall.read_cache_secret() RETURNS bytea LANGUAGE sql"
        f" SECURITY DEFINER RETURN decode('{os.urandom(32).hex()}', 'hex')"
    )
    wait_until(lambda: set(redis.client.pubsub_channels()) - set(old_channels))
    wait_for_redis_hit(node)


def wait_for_redis_hit(node):
    before = node.count_answers("redis")
    wait_until(lambda: read_product_names(node, [99]) and node.count_answers("redis") > before)


def test_redis_receives_no_row_parameter_or_secret(db, redis, start_node):
    db.sql("UPDATE products SET name = 'confidential-row' WHERE id = 1")
    statement = "SELECT name AS confidential_column FROM products WHERE id = $1 AND name <> $2"
    with redis.client.monitor() as monitor:
        first = start_node("hot = 2/10m")
        channel = PeerChannel(redis, db)
        for _ in range(3):
            reply = first.wire().exchange(*wire.extended(statement, 1, "confidential-parameter"))
            assert reply.rows == [(b"confidential-row",)]
        first.wire().run(rename_product(2))
        first.wire(database="seawall").run("PURGE product")
        start_node(setup=False).wait_for_log("took over a peer's change stamps")
        channel.receive(b"P")
        redis.client.echo("end")
        commands = b""
        while b'"ECHO"' not in commands[-100:]:
            commands += monitor.connection.read_response()

    assert b":product:1:" in commands and b"#stamps:" in commands and b'"PUBLISH"' in commands
    assert b"confidential" not in commands
    redis.client.config_set("rdbcompression", "no")
    redis.client.save()
    dump = (redis.directory / "dump.rdb").read_bytes()
    assert b":product:1:" in dump
    assert b"confidential" not in dump and channel.secret not in dump
    assert first.get_metric(REJECTED) == 0


def test_entry_size_does_not_give_the_size_of_a_value(db, redis, start_node):
    db.sql("UPDATE products SET name = repeat('x', id) WHERE id <= 8")
    read_product_names(start_node(), range(1, 9))
    wait_for_lock_release(redis)

    sizes = [redis.client.strlen(name) for name in redis.list_entries()]

    assert len(sizes) == 8 and len(set(sizes)) <= 2


def test_damaged_and_moved_entries_are_counted_misses(redis, start_node):
    node = start_node()
    name, other_name = (store_entry(node, redis, key) for key in (1, 2))
    value = redis.client.get(name)
    flipped = value[:60] + bytes([value[60] ^ 1]) + value[61:]

    for count, forged in enumerate([flipped, redis.client.get(other_name), b""], start=1):
        redis.client.set(name, forged)
        assert count_loads([node], [1]) == 1
        assert node.get_metric(REJECTED) == count
        wait_for_lock_release(redis)

    assert count_loads([node], [1]) == 0


def test_changed_secret_is_used_without_restart_and_rejects_old_entries(db, redis, start_node):
    node = start_node(max_lag="1s")
    old_name = store_entry(node, redis, 1)
    old_value = redis.client.getdel(old_name)

    replace_secret(db, redis, node)

    name = store_entry(node, redis, 1)
    assert name.split(b"{")[1] != old_name.split(b"{")[1]
    assert node.get_metric(REJECTED) == 0
    redis.client.set(name, old_value)
    assert count_loads([node], [1]) == 1
    assert node.get_metric(REJECTED) == 1


def test_redis_is_unused_until_there_is_a_secret(db, redis, start_node):
    node = start_node()
    node.stop()
    redis.client.flushall()
    db.sql("DROP FUNCTION seawall.read_cache_secret()")

    node.start()

    assert count_loads([node], [1, 1]) == 2
    assert redis.client.keys() == redis.client.pubsub_channels() == []
    node.setup()
    wait_for_redis_hit(node)
    assert node.read_log().count(NO_SECRET) == 1


def test_redis_is_unused_after_the_secret_is_removed(db, redis, start_node):
    node = start_node()
    store_entry(node, redis, 1)

    db.sql("DROP FUNCTION seawall.read_cache_secret()")

    node.wait_for_log(NO_SECRET)
    assert count_loads([node], [1, 1]) == 2


def test_forged_messages_change_nothing(db, redis, start_node):
    node = start_node()
    store_entry(node, redis, 1)
    channel = PeerChannel(redis, db)
    forger = PeerChannel(redis, db, secret=os.urandom(32))
    (node_id,) = channel.discover_nodes()
    purge = PeerChannel.encode_purge_of_all()
    forged_messages = [
        forger.encode(b"P", purge),
        forger.encode(b"F", node_id),
        channel.encode(b"P", purge)[1:],
        b"\1P" + bytes(8) + purge,
        b"",
    ]

    for message in forged_messages:
        channel.publish(message)
    channel.discover_nodes()

    assert node.get_metric(REJECTED) == len(forged_messages)
    assert count_loads([node], [1]) == 0
    assert redis.client.keys("*#stamps:*") == []


def test_replayed_and_outdated_messages_are_ignored(db, redis, start_node):
    node = start_node()
    channel = PeerChannel(redis, db)
    outdated = channel.encode(b"W", token=1, age=60)
    first, second, third = (channel.encode(b"W", token=token) for token in (2, 3, 4))

    for message in (outdated, second, second, first, third):
        channel.publish(message)

    assert [channel.receive(b"D").token for _ in range(2)] == [3, 4]
    assert node.get_metric(REJECTED) == 0


@pytest.mark.parametrize("is_authentic", [False, True], ids=["moved", "authentic"])
def test_purge_record_field_is_bound_to_its_slot(db, redis, start_node, is_authentic):
    node = start_node("consistency = until_expiry")
    store_entry(node, redis, 1)
    channel = PeerChannel(redis, db)
    node.stop()
    purge = PeerChannel.encode_purge_of_all()
    slot, purge_time = purge[:4], purge[4:]
    tag = channel.cipher.compute_tag(b"P", purge if is_authentic else bytes(4) + purge_time)
    redis.client.hset(channel.name + b"purges", slot, purge_time + tag)

    node.start()

    assert count_loads([node], [1]) == int(is_authentic)
    assert node.get_metric(REJECTED) == int(not is_authentic)
    wait_until(lambda: redis.client.hexists(channel.name + b"purges", slot) == is_authentic)


def test_state_chunk_of_another_transfer_is_rejected(db, redis, start_node):
    node = start_node()
    store_entry(node, redis, 1)
    channel = PeerChannel(redis, db)
    snapshot = channel.fetch_state_snapshot()
    node.stop()
    db.sql(rename_product(1))

    new_node = start_node(setup=False, ready=False)
    channel.offer_state_snapshot(
        lambda start_lsn: snapshot,
        lambda: new_node.get_metric(REJECTED) > 0,
        bound_token=channel.TOKEN,
    )

    new_node.wait_until_ready()
    assert "change stamps" not in new_node.read_log()
    assert read_product_names(new_node, [1]) == ["changed"]


@pytest.mark.parametrize("is_authentic", [False, True], ids=["forged", "replayed"])
def test_foreign_lock_does_not_delay_a_read(db, redis, start_node, is_authentic):
    # A read that waits for the lock exceeds load_deadline, and is refused.
    node = start_node("local = off", "load_deadline = 3s")
    name = store_entry(node, redis, 1)
    lock_name = name + b":lock"
    value = struct.pack(">QQ", 1, time.time_ns() // 1000 - 60_000_000 * is_authentic)
    tag = PeerChannel(redis, db).cipher.compute_tag(b"L", value + lock_name * is_authentic)
    redis.client.pipeline().delete(name).set(lock_name, value + tag).execute()

    assert count_loads([node], [1]) == 1
    assert node.get_metric(REJECTED) == int(not is_authentic)


def test_shared_times_follow_the_postgres_clock(redis, start_node, tmp_path, monkeypatch):
    policy = "local = off", "ttl = 1h"
    first = start_node(*policy)
    library = slow_clock.build_library(tmp_path, "skewed_clock")
    with monkeypatch.context() as patch:
        patch.setenv("LD_PRELOAD", str(library))
        skewed = start_node(*policy, setup=False)
    assert skewed.get_metric("seawall_start_time_seconds") > time.time() + 3600

    store_entry(first, redis, 1)
    store_entry(skewed, redis, 2)
    assert count_loads([first, skewed], [1, 2]) == 0

    first.wire(database="seawall").run("PURGE product")
    assert count_loads([first], [2]) == 1
    wait_until(lambda: count_loads([skewed], [1]) == 1, "the purge to arrive")


def test_forged_roster_members_do_not_prevent_readiness(db, redis, start_node):
    node = start_node()
    roster = PeerChannel(redis, db).name + b"live"
    node.stop()
    redis.client.zadd(roster, {"current": time.time(), "future": 1 << 40})

    node.start()

    assert redis.client.zscore(roster, "future") is None
    assert count_loads([node], [1, 1]) == 1
