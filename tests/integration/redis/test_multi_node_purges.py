"""A purge reaches every node. The prefix is until_expiry, so nothing else shows a changed row."""

import contextlib

import pytest

from harness import wait_until
from harness.multi_node import (
    count_loads,
    get_expected_names,
    read_product_names,
    wait_for_lock_release,
)
from harness.redis_topologies import Cluster, SentinelDeployment

pytestmark = pytest.mark.concurrency

KEYS = [1, 2]
ONE_PURGED = ["changed", "product 2"]


@pytest.fixture
def start_node(resp_node):
    return lambda **options: resp_node(
        "consistency = until_expiry", workers=1, admin_users="app", **options
    )


def fill_and_change(db, nodes):
    assert count_loads(nodes, KEYS) == len(KEYS)
    db.sql("UPDATE products SET name = 'changed'")
    assert count_loads(nodes, KEYS) == 0


def wait_for_names(nodes, expected):
    for node in nodes:
        wait_until(lambda: read_product_names(node, KEYS) == expected, "the purge to arrive", 20)


def wait_for_purge_log(redis, purges=1):
    def is_recorded():
        return any(redis.client.hlen(name) > purges for name in redis.client.keys("*#purges"))

    wait_until(is_recorded, "the purges to be recorded")


def create_redis_user(redis):
    """Returns the URL of the user that `disable_redis_user` disables."""
    redis.client.execute_command("ACL", "SETUSER", "own", "on", ">secret", "~*", "&*", "+@all")
    return f"redis://own:secret@{redis.host}:{redis.port}"


@contextlib.contextmanager
def disable_redis_user(redis):
    redis.client.execute_command("ACL", "SETUSER", "own", "off")
    redis.client.execute_command("CLIENT", "KILL", "USER", "own")
    yield
    redis.client.execute_command("ACL", "SETUSER", "own", "on")


def test_a_purged_key_is_loaded_once_for_all_nodes(db, start_node):
    nodes = [start_node() for _ in range(3)]
    fill_and_change(db, nodes)
    before = db.count_selects("products")

    nodes[0].resp_client.delete("product:1")

    wait_for_names(nodes, ONE_PURGED)
    assert db.count_selects("products") - before == 1


@pytest.mark.parametrize("target", ["product", "ALL"])
def test_a_prefix_or_everything_is_purged_on_every_node(db, start_node, target):
    nodes = [start_node(), start_node()]
    fill_and_change(db, nodes)

    nodes[0].wire(database="seawall").run(f"PURGE {target}")

    wait_for_names(nodes[::-1], ["changed"] * 2)


def test_a_node_that_starts_later_ignores_purged_entries(db, redis, start_node):
    first = start_node()
    fill_and_change(db, [first])
    wait_for_lock_release(redis)
    first.resp_client.delete("product:1")
    wait_for_purge_log(redis)
    # Enough for several batches, and for the purge log to be read in several pages.
    for thousand in range(1000, 4000, 1000):
        first.resp_client.delete(*(f"product:{thousand + n}" for n in range(900)))
    wait_for_purge_log(redis, 2600)
    first.stop()
    before = db.count_selects("products")

    assert read_product_names(start_node(), KEYS) == ONE_PURGED
    assert db.count_selects("products") - before == 1


def test_purges_are_exchanged_after_a_node_reconnects(db, redis, start_node):
    connected, isolated = start_node(), start_node(redis=create_redis_user(redis))
    fill_and_change(db, [connected, isolated])

    with disable_redis_user(redis):
        connected.resp_client.delete("product:1")
        isolated.resp_client.delete("product:2")
        wait_for_purge_log(redis)
        assert read_product_names(isolated, [1]) == get_expected_names([1])

    wait_for_names([connected, isolated], ["changed"] * 2)


def test_a_lost_purge_log_is_written_again(db, redis, start_node):
    first = start_node()
    fill_and_change(db, [first])
    first.resp_client.delete("product:1")
    wait_for_purge_log(redis)

    redis.client.delete(*redis.client.keys("*#purges"))

    wait_for_purge_log(redis)
    first.stop()
    assert read_product_names(start_node(), KEYS) == ONE_PURGED


def test_a_purge_arrives_without_its_message(db, redis, start_node):
    redis.client.execute_command("ACL", "SETUSER", "default", "resetchannels")
    nodes = [start_node(), start_node()]
    fill_and_change(db, nodes)

    nodes[0].resp_client.delete("product:1")

    wait_for_names(nodes, ONE_PURGED)


def test_a_purge_arrives_through_a_redis_that_is_out_of_memory(db, redis, start_node):
    nodes = [start_node(), start_node()]
    fill_and_change(db, nodes)
    redis.client.config_set("maxmemory", 1)

    nodes[0].resp_client.delete("product:1")

    wait_for_names(nodes, ONE_PURGED)
    redis.client.config_set("maxmemory", 0)
    wait_for_purge_log(redis)


@pytest.mark.parametrize("deployment_class", [SentinelDeployment, Cluster])
def test_a_purge_made_during_a_failover_arrives(db, start_server, start_node, deployment_class):
    deployment = start_server(deployment_class())
    # Every master will die, and a new Cluster does not list its replicas yet.
    replicas = deployment.replicas if deployment_class is Cluster else []
    url = deployment.url + "".join(f",{replica.host}:{replica.port}" for replica in replicas)
    nodes = [start_node(redis=url) for _ in range(2)]
    for node in nodes:
        read_product_names(node, KEYS)
    db.sql("UPDATE products SET name = 'changed'")

    if deployment_class is SentinelDeployment:
        deployment.master.kill()
        nodes[0].resp_client.delete("product:1")
        deployment.fail_over()
    else:
        for index in range(3):
            deployment.fail_over(index)
            nodes[0].resp_client.delete("product:1")

    wait_for_names(nodes, ONE_PURGED)
