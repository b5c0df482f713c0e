"""PostgreSQL restarts, crashes or fails over. The node recovers by itself and is never stale."""

import pytest

import sample_schema
from harness import SHORT_LAG_OPTIONS, DifferentialClient, wait_until, wire
from sample_schema import rename_product, select_product

READS = [select_product(42), select_product(5000), select_product(5001)]
WRITES = f"{rename_product()}; INSERT INTO products VALUES (5001)"


def reconnect(node):
    def try_connect():
        try:
            return DifferentialClient(node)
        except (ConnectionError, EOFError):
            return None

    return wait_until(try_connect, "a login through the node")


@pytest.mark.parametrize("stop_method", ["stop", "kill"], ids=["restart", "crash"])
def test_a_node_recovers_after_its_server_restarts(dedicated_database, seawall, stop_method):
    database = dedicated_database()
    node = seawall(sample_schema.build_prefix(), database, **SHORT_LAG_OPTIONS)
    before = DifferentialClient(node)
    old = before.assert_cache_hit(*READS)

    getattr(database.server, stop_method)()
    with pytest.raises((EOFError, ConnectionError)):
        while True:
            before.proxied.read()
    with pytest.raises(ConnectionError, match="login refused"):
        node.wire()
    database.server.start()
    database.sql(WRITES)

    after = reconnect(node)
    assert after.wait_until_same_reply(*READS) != old
    after.assert_write_visible("DELETE FROM products WHERE id = 5001", *READS)


def test_a_node_may_start_before_its_server(dedicated_database, seawall):
    database = dedicated_database()
    node = seawall(sample_schema.build_prefix(), database, ready=False, **SHORT_LAG_OPTIONS)
    node.stop()
    database.server.stop()
    node.start()
    assert node.get_http_status("/readyz") == 503

    database.server.start()

    node.wait_until_ready()
    reconnect(node).assert_write_visible(WRITES, *READS)


@pytest.mark.parametrize("local", ["all", "off"])
def test_after_a_failover_commits_that_were_lost_are_not_served(
    dedicated_database, start_server, seawall, local
):
    database = dedicated_database()
    primary = database.server
    node = seawall(sample_schema.build_prefix(f"local = {local}"), database, **SHORT_LAG_OPTIONS)
    node.stop()
    standby = start_server(primary.create_standby())
    standby.stop()
    node.options["postgres"] = database.conninfo(
        "seawall",
        host=f"{primary.host},{standby.host}",
        port=f"{primary.port},{standby.port}",
        target_session_attrs="read-write",
    )
    node.start()
    diff_client = DifferentialClient(node)
    replicated = diff_client.assert_cache_hit(*READS)
    diff_client.assert_write_visible(WRITES, *READS)
    diff_client.assert_cache_hit(*READS)

    primary.kill()
    standby.start()
    standby.sql("SELECT pg_promote()")
    database.move_to(standby)

    diff_client = reconnect(node)
    assert diff_client.wait_until_same_reply(*READS) == replicated
    diff_client.assert_write_visible(rename_product(42, "on the new primary"), *READS)


def test_a_standby_s_replayed_changes_are_never_missed(dedicated_database, start_server, seawall):
    database = dedicated_database()
    node = seawall(
        sample_schema.build_prefix(), database, startup_timeout="1s", **SHORT_LAG_OPTIONS
    )
    node.stop()
    writer = database.wire()
    database.move_to(start_server(database.server.create_standby()))
    node.options["postgres"] = database.conninfo("seawall")
    node.start()
    diff_client = DifferentialClient(node)
    diff_client.assert_same_reply(*READS, *READS)

    writer.run(WRITES)
    wait_until(lambda: diff_client.direct.query(select_product(5001)).rows)

    assert len(diff_client.wait_until_same_reply(*READS).rows) == 2


def test_a_load_whose_connection_dies_returns_no_error_to_its_client(db, sample_node):
    diff_client = DifferentialClient(sample_node())
    diff_client.assert_cache_hit(select_product(1))

    with db.lock_table("products"):
        diff_client.proxied.send(wire.query(select_product()))
        wait_until(lambda: db.count_blocked_queries("products"))
        db.terminate_internal_backends()

    assert diff_client.proxied.read_until() == diff_client.direct.query(select_product())
    diff_client.assert_write_visible(WRITES, *READS)


def test_while_its_own_login_is_refused_a_node_relays(dedicated_database, seawall):
    database = dedicated_database()
    diff_client = DifferentialClient(
        seawall(sample_schema.build_prefix(), database, **SHORT_LAG_OPTIONS)
    )
    old = diff_client.assert_cache_hit(*READS)

    database.sql("ALTER ROLE seawall NOLOGIN")
    database.terminate_internal_backends()
    diff_client.proxied.run(WRITES)

    assert diff_client.assert_same_reply(*READS) != old
    diff_client.assert_relayed(*READS)
    database.sql("ALTER ROLE seawall LOGIN")
    diff_client.assert_write_visible("DELETE FROM products WHERE id = 5001", *READS)


def test_a_statement_prepared_before_the_first_catalog_gets_hits(dedicated_database, seawall):
    database = dedicated_database()
    node = seawall(sample_schema.build_prefix(), database, **SHORT_LAG_OPTIONS)
    node.stop()
    database.sql("ALTER ROLE seawall NOLOGIN")
    node.options["startup_timeout"] = "10ms"
    node.start()
    diff_client = DifferentialClient(node)
    diff_client.assert_same_reply(wire.parse(sample_schema.LOOKUP, "s"), wire.SYNC)

    database.sql("ALTER ROLE seawall LOGIN")

    diff_client.assert_cache_hit(wire.bind([42], "s"), wire.execute(), wire.SYNC)


def test_a_node_leaves_a_standby_once_its_address_leads_to_the_primary(
    dedicated_database, start_server, seawall
):
    database = dedicated_database()
    node = seawall(sample_schema.build_prefix(), database, **SHORT_LAG_OPTIONS)
    node.stop()
    standby = start_server(database.server.create_standby())
    link = node.directory / f".s.PGSQL.{database.port}"
    link.symlink_to(standby.directory / f".s.PGSQL.{standby.port}")
    node.options["postgres"] = database.conninfo("seawall", host=str(node.directory))
    node.start()
    node.wait_for_log("the server is a standby")

    link.unlink()
    link.symlink_to(database.server.directory / link.name)

    node.wait_for_metric("seawall_feed_live", 1)
    DifferentialClient(node).assert_write_visible(WRITES, *READS)
