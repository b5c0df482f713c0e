"""Loads and warm-up run under the client's own login."""

import itertools
import re

import pytest

from harness import LONG_TIMEOUT_OPTIONS, DifferentialClient, wait_until, wire
from sample_schema import LOOKUP, build_prefix, select_product

LOAD_LOGINS = """
    SELECT usename FROM pg_stat_activity
    WHERE datname = current_database() AND application_name = 'seawall load' ORDER BY 1
"""
# It sorts 15,625 rows.
LARGE_SORT = """
    SELECT count(*) FROM products, (
        SELECT a.name || b.name || c.name || d.name || e.name || f.name
        FROM categories a, categories b, categories c, categories d, categories e, categories f
        WHERE a.id < {} ORDER BY 1) sorted
    WHERE products.id = 1
"""


@pytest.fixture
def start_node(sample_node):
    return lambda *policy, **options: sample_node(
        *policy, **{**LONG_TIMEOUT_OPTIONS, "redis": None, **options}
    )


def create_reader(db, label):
    role = db.create_role(label)
    db.sql(f"GRANT SELECT ON ALL TABLES IN SCHEMA public TO {role}")
    return role


def list_load_logins(db):
    return [login for (login,) in db.sql(LOAD_LOGINS)]


def test_the_server_logs_every_statement_on_a_table_under_the_client_s_login(
    dedicated_database, seawall
):
    database = dedicated_database(log_statement="all", log_line_prefix="<%u> ")
    policy = ["warm_query = SELECT id FROM products", "bloom = off"]
    node = seawall(build_prefix(*policy), database, None, **LONG_TIMEOUT_OPTIONS)
    client = DifferentialClient(node)
    client.assert_cache_hit(select_product())
    client.assert_cache_hit(*wire.extended(LOOKUP, 7), wire.SYNC)
    node.wait_for_log("warmed")

    logins = re.findall(
        r"^<(\w+)> LOG: +execute .*FROM \S*products", database.server.read_log(), re.MULTILINE
    )
    assert len(logins) > 100 and set(logins) == {"app"}


def test_a_role_s_own_settings_apply_to_its_loads(db, start_node):
    node = start_node()
    role = create_reader(db, "limited")
    node.options["roles"] = role
    node.setup_and_reload()
    db.sql(f"ALTER ROLE {role} SET work_mem = '64kB'")
    DifferentialClient(node, role).assert_cache_hit(LARGE_SORT.format(100))

    db.sql(f"ALTER ROLE {role} SET temp_file_limit = '64kB'")
    client = DifferentialClient(node, role)
    bounds = itertools.count(101)
    wait_until(
        lambda: client.proxied.query(LARGE_SORT.format(next(bounds))).sqlstate == "53400",
        "the load connection to be replaced",
    )


def test_a_client_under_set_role_gets_that_role_s_answers(db, start_node):
    node = start_node()
    reader, outsider = create_reader(db, "reader"), db.create_role("outsider")
    db.sql(f"GRANT {reader}, {outsider} TO app; ALTER ROLE {reader} NOLOGIN")
    node.options["roles"] = f"app, {reader}, {outsider}"
    node.setup_and_reload()
    client = DifferentialClient(node)

    client.run(f"SET ROLE {reader}")
    client.assert_cache_hit(select_product())
    assert set(list_load_logins(db)) == {"app"}
    client.run(f"SET ROLE {outsider}")
    assert client.assert_same_reply(select_product()).sqlstate == "42501"


def test_more_roles_than_load_connections_are_all_cached(db, start_node):
    node = start_node(load_connections=2)
    roles = [create_reader(db, f"reader{index}") for index in range(3)]
    node.options["roles"] = ", ".join(roles)
    node.setup_and_reload()
    clients = [DifferentialClient(node, role) for role in roles]

    for key in 1, 2:
        for client in clients:
            client.assert_cache_hit(select_product(key))
    wait_until(lambda: list_load_logins(db) == roles[1:], "the oldest login to be evicted")


def test_without_credentials_reads_are_relayed_until_the_passfile_has_them(db, start_node):
    node = start_node()
    db.sql("DROP FUNCTION seawall.read_verifiers")
    node.stop()
    node.start()
    client = DifferentialClient(node)

    client.assert_relayed(select_product())
    assert node.get_metric("seawall_relayed_total", reason="role") == 3
    assert node.read_log().count("passfile of postgres: *:*:*:app:PASSWORD") == 1

    node.write_passfile(["app"])
    node.reload()
    client.assert_cache_hit(select_product())


def test_a_role_at_its_connection_limit_is_relayed_and_delays_no_other_role(db, start_node):
    node = start_node()
    role = create_reader(db, "limited")
    db.sql(f"ALTER ROLE {role} CONNECTION LIMIT 2")
    node.options["roles"] = f"app, {role}"
    node.setup_and_reload()
    limited_client = DifferentialClient(node, role)

    def is_load_refused():
        limited_client.assert_same_reply(select_product())
        return "too many connections for role" in node.read_log()

    # The node learns of the new role at its next polls.
    node.wait_for(is_load_refused, "a refused load connection")
    for key in range(1, 30):
        limited_client.assert_same_reply(select_product(key))
    assert node.get_metric("seawall_relayed_total", reason="role") > 0
    assert node.read_log().count("too many connections for role") == 1
    client = DifferentialClient(node)
    assert client.exchange_and_count(select_product())[1] == 1
    assert client.is_hit(select_product())


def test_readiness_does_not_wait_for_a_warm_up_without_credentials(db, start_node, tmp_path):
    policy = ["warm_query = SELECT id FROM products", "warm_rate = 100000/1s", "hot = 3/1m"]
    node = start_node(*policy, state_file=tmp_path / "state", passfile_roles=[])
    hot_read = "SELECT name FROM products WHERE id IN (1, 2)"
    client = DifferentialClient(node)
    client.assert_cache_hit(select_product())
    for _ in range(5):
        client.assert_cache_hit(hot_read)
    node.stop()
    read_count = db.count_selects("products")

    node.start()
    assert db.count_selects("products") == read_count
    client = DifferentialClient(node)

    # The query, its 100 keys and the hot read.
    wait_until(lambda: db.count_selects("products") >= read_count + 102, "the warm-up")
    assert client.is_hit(select_product(77)) and client.is_hit(hot_read)


@pytest.mark.min_server_version(17)
def test_a_login_trigger_that_writes_does_not_prevent_loads(db, start_node):
    node = start_node()
    db.sql(
        """
        CREATE TABLE login_log (application_name text);
        GRANT INSERT ON login_log TO app;
        CREATE FUNCTION record_login() RETURNS event_trigger LANGUAGE plpgsql AS $$
        BEGIN
            IF session_user = 'app' THEN
                INSERT INTO login_log VALUES (current_setting('application_name'));
            END IF;
        END $$;
        CREATE EVENT TRIGGER record_login ON login EXECUTE FUNCTION record_login()
        """
    )

    DifferentialClient(node).assert_cache_hit(select_product())
    assert ("seawall load",) in db.sql("TABLE login_log")


def test_a_role_whose_settings_prevent_its_login_is_relayed_and_delays_no_other_role(
    db, start_node
):
    node = start_node(load_connections=2)
    role = create_reader(db, "misconfigured")
    node.options["roles"] = f"app, {role}"
    node.setup_and_reload()
    misconfigured_client = DifferentialClient(node, role)
    db.sql(f"ALTER ROLE {role} SET local_preload_libraries = missing")

    def is_login_refused():
        misconfigured_client.assert_same_reply(select_product())
        return f"cannot log in as role {role} for loads" in node.read_log()

    wait_until(is_login_refused)
    client = DifferentialClient(node)
    assert client.exchange_and_count(select_product())[1] == 1
    assert client.is_hit(select_product())
