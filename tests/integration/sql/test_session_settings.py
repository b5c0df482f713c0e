"""search_path with pg_temp, and transaction_timeout, act as on a direct connection."""

import pytest

from harness import LONG_TIMEOUT_OPTIONS, DifferentialClient, wait_until, wire
from harness.wire import SYNC, extended
from sample_schema import select_product

TRANSACTION_TIMEOUT = "25P04"
SET_TIMEOUT = "SET transaction_timeout = '300ms'"


@pytest.mark.parametrize(
    "path",
    ["pg_temp, public", 'missing, "pg_temp" ,PG_TEMP,public', "public, pg_temp"],
)
def test_a_cached_read_creates_no_temporary_schema(shared_node, path):
    diff_client = DifferentialClient(shared_node)
    diff_client.run(f"SELECT set_config('search_path', '{path}', false)")

    diff_client.assert_cache_hit(select_product())

    assert diff_client.assert_same_reply("SELECT pg_my_temp_schema()").rows == [(b"0",)]
    assert diff_client.assert_same_reply("SHOW search_path").rows == [(path.encode(),)]


def test_a_temporary_table_shadows_a_cached_table_once_it_exists(shared_node):
    diff_client = DifferentialClient(shared_node)
    diff_client.run("SET search_path = pg_temp, public")
    diff_client.assert_cache_hit(select_product(42, "name"))

    diff_client.proxied.run("CREATE TABLE products AS SELECT 42 AS id, 'temporary' AS name")

    assert diff_client.proxied.run(select_product(42, "name")).rows == [(b"temporary",)]


def test_pg_temp_inside_a_quoted_schema_name_is_part_of_that_name(db, sample_node):
    db.sql('CREATE SCHEMA "a,pg_temp,b"')
    db.sql('CREATE TABLE "a,pg_temp,b".products AS SELECT 42 AS id, 1 AS name')
    diff_client = DifferentialClient(sample_node(**LONG_TIMEOUT_OPTIONS))
    diff_client.assert_cache_hit(select_product(42, "name"))

    diff_client.run('SET search_path = "a,pg_temp,b", public')

    assert diff_client.assert_same_reply(select_product(42, "name")).rows == [(b"1",)]


def set_transaction_timeout(node, client, *messages):
    """Returns whether the server has the setting, which PostgreSQL 17 added."""
    is_supported = int(node.database.fetch_value("SHOW server_version_num")) >= 170000
    assert client.exchange(*messages).sqlstate == (None if is_supported else "42704")
    return is_supported


def assert_terminated(client):
    error = client.read_until("E").error
    assert (error["S"], error["C"]) == ("FATAL", TRANSACTION_TIMEOUT)
    with pytest.raises((EOFError, ConnectionResetError)):
        client.read()


@pytest.mark.parametrize(
    "statements", [["BEGIN"], ["BEGIN", select_product()]], ids=["idle", "after a read"]
)
@pytest.mark.parametrize(
    "messages",
    [[wire.query(SET_TIMEOUT)], [*extended(SET_TIMEOUT), SYNC]],
    ids=["simple", "extended"],
)
def test_transaction_timeout_ends_a_transaction_of_cached_reads(shared_node, statements, messages):
    diff_client = DifferentialClient(shared_node)
    diff_client.assert_cache_hit(select_product())
    client = diff_client.proxied
    client.socket.settimeout(10)
    is_supported = set_transaction_timeout(shared_node, client, *messages)

    client.run(*statements)

    if is_supported:
        assert_terminated(client)
    else:
        assert client.run("COMMIT").tags == ["COMMIT"]


def test_transaction_timeout_ends_a_read_that_waits_for_a_load(shared_node):
    diff_client = DifferentialClient(shared_node)
    client, db = diff_client.proxied, shared_node.database
    client.socket.settimeout(10)
    is_supported = set_transaction_timeout(shared_node, client, wire.query(SET_TIMEOUT))
    diff_client.assert_cache_hit(select_product())

    with db.lock_table("products"):
        client.send(wire.query(select_product(64)))
        if is_supported:
            assert_terminated(client)
        else:
            wait_until(lambda: db.count_blocked_queries("products"))

    if not is_supported:
        assert client.read_until().rows[0][0] == b"64"
