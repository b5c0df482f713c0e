"""Redis as it is deployed. The local tier is off, so a read with no load was served by Redis."""

import re
import time

import pytest

import sample_schema
from harness import (
    LONG_TIMEOUT_OPTIONS,
    Redis,
    allocate_port,
    repeat_in_background,
    suspend_processes,
    wait_until,
)
from harness.certificates import CertificateAuthority
from harness.redis_topologies import (
    Cluster,
    SentinelDeployment,
    TlsRedis,
    send_command,
    wait_for_replica,
)

KEYS = range(1, 41)


@pytest.fixture
def start_node(sample_node):
    return lambda url, **options: sample_node(
        "local = off", redis=url, **{**LONG_TIMEOUT_OPTIONS, **options}
    )


def read_all(client, keys=KEYS):
    for key in keys:
        reply = client.run(sample_schema.select_product(key, "name"))
        assert reply.rows == [(b"product %d" % key,)]


def count_loads(db, client, keys=KEYS):
    return db.count_selects_during("products", lambda: read_all(client, keys))


def wait_for_hits(db, client, keys=KEYS):
    wait_until(lambda: count_loads(db, client, keys) == 0, "every read to come from Redis", 20)


def read_in_background(proxy):
    """Reads throughout the block, and fails on an error or a wrong row."""
    client = proxy.wire()
    return repeat_in_background(lambda: read_all(client))


def count_redirects(server, code):
    match = re.search(
        rf"errorstat_{code}:count=(\d+)", send_command(server, "INFO", "errorstats").decode()
    )
    return int(match[1]) if match else 0


def test_password_and_database_number(db, start_server, start_node):
    server = start_server(Redis(password="p@ss/word"))
    proxy = start_node(f"redis://:p%40ss%2Fword@localhost:{server.port}/3")
    wait_for_hits(db, proxy.wire())
    assert list(server.client.info("keyspace")) == ["db3"]


def test_acl_user_confined_to_seawalls_names(db, start_server, start_node):
    server = start_server(Redis(password="not-for-seawall"))
    rules = "on >cache-secret ~seawall:* &seawall:* +@all -@dangerous"
    server.client.execute_command("ACL", "SETUSER", "cache", *rules.split())
    proxy = start_node(f"redis://cache:cache-secret@{server.host}:{server.port}")
    wait_for_hits(db, proxy.wire())
    assert server.client.acl_log() == []


def test_unix_socket(db, start_server, start_node):
    server = start_server(Redis("--unixsocket", "redis.sock"))
    wait_for_hits(db, start_node(f"unix://{server.directory}/redis.sock?db=2").wire())
    assert list(server.client.info("keyspace")) == ["db2"]


def test_wrong_password_is_logged_without_the_password(db, start_server, start_node):
    server = start_server(Redis(password="right"))
    proxy = start_node(f"redis://:mistyped-secret@{server.host}:{server.port}")
    proxy.wait_for_log("WRONGPASS")
    assert count_loads(db, proxy.wire()) == len(KEYS)
    assert "mistyped-secret" not in proxy.read_log()


def test_tls_with_a_client_certificate(db, start_server, start_node, tmp_path):
    wait_for_hits(db, start_node(start_server(TlsRedis(CertificateAuthority(tmp_path))).url).wire())


@pytest.mark.parametrize("fault", ["hostname mismatch", "certificate"])
def test_tls_server_that_fails_verification_gets_no_command(
    db, start_server, start_node, tmp_path, fault
):
    authority = CertificateAuthority(tmp_path)
    if fault == "hostname mismatch":
        server = start_server(TlsRedis(authority, "DNS:elsewhere.invalid"))
    else:
        server = start_server(TlsRedis(authority))
        untrusted = CertificateAuthority(tmp_path, "untrusted")
        server.url = server.url.replace(str(authority.certificate), str(untrusted.certificate))
    proxy = start_node(server.url)
    proxy.wait_for_log(fault)
    read_all(proxy.wire())
    assert server.client.dbsize() == 0


@pytest.mark.parametrize(
    "setting, code", [(("maxmemory", 1), "OOM"), (("min-replicas-to-write", 1), "NOREPLICAS")]
)
def test_refused_writes_are_misses(db, redis, start_node, setting, code):
    proxy = start_node(redis.url)
    client = proxy.wire()
    wait_for_hits(db, client, [1])
    redis.client.config_set(*setting)
    assert count_loads(db, client, [1, 2, 2]) == 2
    proxy.wait_for_log(code)


def test_unresponsive_redis_causes_a_few_slow_reads_and_is_used_again_afterwards(
    db, redis, start_node
):
    timeout = 0.3
    proxy = start_node(redis.url, redis_timeout="300ms")
    client = proxy.wire()
    wait_for_hits(db, client)
    with suspend_processes(redis.pid):
        times = []
        for key in KEYS:
            started_at = time.monotonic()
            read_all(client, [key])
            times.append(time.monotonic() - started_at)
    assert 1 <= sum(seconds > timeout * 0.9 for seconds in times) <= 5, times
    assert "does not answer in time" in proxy.read_log()
    wait_for_hits(db, client)


def test_redis_that_starts_late_or_restarts_is_used(db, redis, start_node):
    redis.stop()
    proxy = start_node(redis.url)
    with read_in_background(proxy):
        for _ in range(2):
            redis.restart()
            wait_until(lambda: len(redis.list_entries("product:*")) == len(KEYS))
    wait_for_hits(db, proxy.wire())


def demote_to_replica(server):
    """It keeps its entries, since its master never answers."""
    send_command(server, "REPLICAOF", server.host, allocate_port())


def test_a_demoted_master_is_replaced_once_its_name_resolves_to_another(
    db, start_server, start_node, tmp_path
):
    old, new = (start_server(Redis("--unixsocket", "redis.sock")) for _ in range(2))
    name = tmp_path / "master"
    name.symlink_to(old.directory / "redis.sock")
    proxy = start_node(f"unix://{name}")
    wait_for_hits(db, proxy.wire())
    demote_to_replica(old)
    read_all(proxy.wire(), [77])
    proxy.wait_for_log("READONLY")

    name.unlink()
    name.symlink_to(new.directory / "redis.sock")

    wait_for_hits(db, proxy.wire(), [77])
    wait_until(lambda: new.client.pubsub_channels() and not old.client.pubsub_channels())


def test_a_server_that_stays_a_replica_is_read_without_interruption(db, redis, start_node):
    def count_connections():
        return redis.client.info("stats")["total_connections_received"]

    proxy = start_node(redis.url)
    client = proxy.wire()
    wait_for_hits(db, client)
    wait_until(redis.client.pubsub_channels)
    demote_to_replica(redis)
    before, logged = count_connections(), len(proxy.read_log())

    end = time.monotonic() + 2.5
    while time.monotonic() < end:
        assert count_loads(db, client, [*KEYS, 77]) == 1

    assert 1 <= count_connections() - before <= 3
    assert proxy.read_log()[logged:].count("Redis") == 1


def test_sentinel_failover_keeps_the_entries(db, start_server, start_node):
    deployment = start_server(SentinelDeployment())
    deployment.sentinels[0].kill()
    proxy = start_node(deployment.url)
    client = proxy.wire()
    wait_for_hits(db, client)
    wait_for_replica(deployment.master, deployment.replica)

    with read_in_background(proxy):
        deployment.master.kill()
        deployment.fail_over()
        proxy.wait_for_log(f"{deployment.master.port} is available")
    assert count_loads(db, client) == 0
    wait_for_hits(db, client, [77])


def test_cluster_through_resharding_and_failover(db, start_server, start_node):
    cluster = start_server(Cluster())
    proxy = start_node(cluster.url)
    client = proxy.wire()
    wait_for_hits(db, client)
    assert all(master.list_entries("product:*") for master in cluster.masters)
    assert not any(count_redirects(server, "MOVED") for server in cluster.masters)

    source, target = cluster.masters[1], cluster.add_master()
    slots = {source.cluster("KEYSLOT", name) for name in source.list_entries("product:*")}
    with read_in_background(proxy):
        for slot in slots:
            cluster.begin_slot_migration(slot, source, target)
        proxy.wait_for_log(f"{target.port} is available")
    assert count_loads(db, client) == 0
    assert count_redirects(source, "ASK") >= len(slots)

    for slot in slots:
        cluster.finish_slot_migration(slot, target)
    assert count_loads(db, client) == 0
    wait_for_hits(db, client)
    assert not source.list_entries("product:*")

    # The node that dies is the only one in the URL.
    with read_in_background(proxy):
        cluster.fail_over(0)
        wait_until(lambda: cluster.masters[0].client.info("stats")["keyspace_hits"])
    wait_for_hits(db, client, range(1, 101))
    for server in cluster.masters:
        assert not count_redirects(server, "CROSSSLOT")
