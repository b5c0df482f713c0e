"""Whatever happens to Redis, clients get right answers and no errors."""

import pytest

from harness import DifferentialClient, suspend_processes, wait_until
from sample_schema import rename_product, select_product


@pytest.fixture
def diff_client(sample_node, redis):
    """With no local tier, so that every hit comes from Redis."""
    diff_client = DifferentialClient(sample_node("local = off"))
    diff_client.assert_cache_hit(select_product(42), select_product(43))
    return diff_client


def wait_for_entry(redis, key=42):
    return wait_until(lambda: redis.list_entries(f"product:{key}"))[0]


def test_a_write_made_while_redis_is_down_is_not_undone_by_its_old_dump(diff_client, redis):
    old = diff_client.assert_cache_hit(select_product())
    redis.client.save()

    redis.kill()
    diff_client.proxied.run(rename_product())
    assert diff_client.assert_same_reply(select_product()) != old
    redis.start()

    assert wait_for_entry(redis)
    diff_client.assert_cache_hit(select_product(43))
    assert diff_client.assert_cache_hit(select_product()) != old


def test_an_entry_restored_after_a_write_is_not_served(diff_client, redis):
    name = wait_for_entry(redis)
    old = redis.client.dump(name)
    diff_client.assert_write_visible(rename_product(), select_product())
    diff_client.assert_cache_hit(select_product())

    redis.client.restore(name, 0, old, replace=True)

    assert diff_client.assert_same_reply(select_product()).rows[0][1] == b"changed"


def test_an_entry_restored_after_a_migration_is_not_served(db, diff_client, redis):
    name = wait_for_entry(redis)
    old = redis.client.dump(name)
    diff_client.node.wire("postgres").run(
        "ALTER TABLE products ALTER name TYPE text USING upper(name)"
    )
    diff_client.assert_cache_hit(select_product())

    redis.client.restore(name, 0, old, replace=True)

    assert diff_client.assert_same_reply(select_product()).rows[0][1] == b"PRODUCT 42"


def test_a_flush_causes_a_load(diff_client, redis):
    redis.client.flushall()

    assert not diff_client.is_hit(select_product())
    diff_client.assert_cache_hit(select_product())


def test_a_corrupt_entry_is_a_miss(diff_client, redis):
    name = wait_for_entry(redis)
    original = redis.client.get(name)
    flipped = [
        original[:offset] + bytes([original[offset] ^ 1]) + original[offset + 1 :]
        for offset in range(len(original))
    ]
    truncated = [original[:size] for size in range(0, len(original), 7)]
    other_entry = redis.client.get(wait_for_entry(redis, 43))

    for corrupt in [*flipped, *truncated, original + b"x", b"\xff" * 100_000, other_entry]:
        wait_until(lambda: not redis.list_locks())
        redis.client.set(name, corrupt)
        diff_client.assert_same_reply(select_product())

    diff_client.assert_cache_hit(select_product())


def test_a_key_of_another_type_is_a_miss(diff_client, redis):
    name = wait_for_entry(redis)
    redis.client.pipeline().delete(name).rpush(name, "item").execute()

    diff_client.assert_cache_hit(select_product())


def test_a_lock_that_nobody_releases_delays_a_read_but_does_not_stop_it(diff_client, redis):
    name = wait_for_entry(redis)
    redis.client.pipeline().delete(name).set(name + b":lock", "another node").execute()

    diff_client.assert_same_reply(select_product())

    assert redis.client.get(name + b":lock") == b"another node"


def test_an_unresponsive_redis_is_bypassed_and_used_again(diff_client, redis):
    with suspend_processes(redis.pid):
        diff_client.proxied.run(rename_product())
        for key in range(30, 50):
            diff_client.assert_same_reply(select_product(key))

    assert diff_client.assert_cache_hit(select_product()).rows[0][1] == b"changed"


@pytest.mark.parametrize(
    "refuse, accept",
    [
        ("CONFIG SET maxmemory 1", "CONFIG SET maxmemory 0"),
        ("CONFIG SET min-replicas-to-write 1", "CONFIG SET min-replicas-to-write 0"),
        ("ACL SETUSER default -@all +acl", "ACL SETUSER default +@all"),
    ],
    ids=["out of memory", "read-only", "no permission"],
)
def test_a_redis_that_refuses_commands_is_bypassed(diff_client, redis, refuse, accept):
    redis.client.execute_command(*refuse.split())

    diff_client.proxied.run(rename_product())
    reply = diff_client.assert_same_reply(select_product(), select_product(7), select_product())
    assert reply.rows[0][1] == b"changed"

    redis.client.execute_command(*accept.split())
    diff_client.assert_cache_hit(select_product(), select_product(7))


def test_a_node_starts_without_redis_and_connects_later(sample_node, redis):
    redis.stop()
    diff_client = DifferentialClient(sample_node())
    diff_client.assert_write_visible(rename_product(), select_product())

    redis.start()

    columns = (f"id + {n}" for n in range(10_000))
    wait_until(
        lambda: diff_client.assert_same_reply(select_product(7, next(columns)))
        and redis.list_entries("product:7")
    )
