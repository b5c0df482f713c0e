"""The cache gives no client a row that PostgreSQL would refuse it."""

import re

import pytest

from harness import DifferentialClient, wait_until
from harness.wire import SYNC, bind, execute, parse, query
from sample_schema import LOOKUP, select_product

DENIED = "42501"
NAMES = [select_product(key, "upper(name)") for key in (42, 5000, 5001)]


@pytest.fixture
def role(db):
    """A role whose reads may be cached, and that has been granted nothing."""
    return db.create_role("reader")


@pytest.fixture
def node(sample_node, role):
    return sample_node(roles=f"app, {role}")


def test_a_role_without_the_privilege_gets_neither_rows_nor_absence(node, role):
    DifferentialClient(node).assert_cache_hit(*NAMES)
    diff_client = DifferentialClient(node, role)

    for read in NAMES * 2:
        assert diff_client.assert_same_reply(read).sqlstate == DENIED


def test_column_grants_hold_for_each_statement(db, node, role):
    db.sql(f"GRANT SELECT (id, name) ON products TO {role}")
    refused = [
        select_product(42, "price"),
        select_product(5000, "price"),
        select_product(5001),
        f"{select_product(42, 'id')} AND price > 0",
    ]
    DifferentialClient(node).assert_cache_hit(*refused)
    diff_client = DifferentialClient(node, role)

    diff_client.assert_cache_hit(*NAMES)

    for read in refused * 2:
        assert diff_client.assert_same_reply(read).sqlstate == DENIED


REVOCATIONS = {
    "table": ("GRANT SELECT ON products TO {role}", "REVOKE SELECT ON products FROM {role}"),
    "column": (
        "GRANT SELECT (id, name) ON products TO {role}",
        "REVOKE SELECT (name) ON products FROM {role}",
    ),
    "public": ("GRANT SELECT ON products TO PUBLIC", "REVOKE SELECT ON products FROM PUBLIC"),
    "schema": ("GRANT SELECT ON products TO {role}", "REVOKE USAGE ON SCHEMA public FROM PUBLIC"),
    "function": (
        "GRANT SELECT ON products TO {role}",
        "REVOKE EXECUTE ON FUNCTION upper(text) FROM PUBLIC",
    ),
    "membership": ("GRANT app TO {role}", "REVOKE app FROM {role}"),
    "predefined role": (
        "GRANT pg_read_all_data TO {role}",
        "REVOKE pg_read_all_data FROM {role}",
    ),
    "superuser": ("ALTER ROLE {role} SUPERUSER", "ALTER ROLE {role} NOSUPERUSER"),
    "ownership": (
        "ALTER TABLE products OWNER TO {role}",
        "ALTER TABLE products OWNER TO postgres",
    ),
    "row security": (
        "GRANT SELECT ON products TO {role}",
        "ALTER TABLE products ENABLE ROW LEVEL SECURITY",
    ),
}


@pytest.mark.parametrize("kind", REVOCATIONS)
def test_a_direct_revoke_is_seen_within_max_lag(db, sample_node, role, kind):
    grant, revoke = (sql.format(role=role) for sql in REVOCATIONS[kind])
    node = sample_node(roles=f"app, {role}")
    node.wire("postgres").run(grant)
    diff_client = DifferentialClient(node, role)
    old = diff_client.assert_cache_hit(*NAMES)

    db.sql(revoke)

    assert diff_client.wait_until_same_reply(*NAMES) != old


def test_a_revoke_through_the_node_is_seen_at_once_even_by_a_prepared_statement(node):
    diff_client = DifferentialClient(node)
    run = bind([42], "s"), execute(), SYNC
    diff_client.assert_same_reply(parse(LOOKUP, "s"), SYNC)
    diff_client.assert_cache_hit(*run)

    node.wire("postgres").run("REVOKE ALL ON products FROM app")

    assert diff_client.assert_same_reply(*run).sqlstate == DENIED


ELEVATIONS = {
    "membership": ("GRANT app TO {}", "REVOKE app FROM {}"),
    "superuser": ("ALTER ROLE {} SUPERUSER", "ALTER ROLE {} NOSUPERUSER"),
}


@pytest.mark.parametrize("kind", ELEVATIONS)
@pytest.mark.parametrize("columns", ["name", "id, name"])
def test_a_privilege_held_only_between_two_polls_leaves_no_entry(
    db, sample_node, role, columns, kind
):
    grant, revoke = (sql.format(role) for sql in ELEVATIONS[kind])
    db.sql(f"GRANT SELECT ({columns}) ON products TO {role}")
    diff_client = DifferentialClient(sample_node(roles=f"app, {role}", max_lag="2s"), role)
    diff_client.assert_same_reply(select_product())

    db.sql(grant)
    diff_client.proxied.query(select_product())
    db.sql(revoke)

    assert diff_client.wait_until_same_reply(select_product()).sqlstate == DENIED


RESTRICTIONS = {
    "table": "REVOKE ALL ON products FROM {role}",
    "function": """
        REVOKE EXECUTE ON FUNCTION upper(text) FROM PUBLIC;
        GRANT EXECUTE ON FUNCTION upper(text) TO app
    """,
    "type schema": "REVOKE USAGE ON SCHEMA types FROM {role}",
}


@pytest.mark.parametrize("kind", ELEVATIONS)
@pytest.mark.parametrize("restriction", RESTRICTIONS)
def test_entries_and_absence_end_with_the_role_change_that_allowed_them(
    db, sample_node, role, restriction, kind
):
    grant, revoke = (sql.format(role) for sql in ELEVATIONS[kind])
    db.sql(
        f"""
        CREATE SCHEMA types;
        CREATE TYPE types.size AS ENUM ('small');
        ALTER TABLE products ADD size types.size;
        GRANT USAGE ON SCHEMA types TO {role};
        GRANT SELECT ON products TO {role};
        {RESTRICTIONS[restriction].format(role=role)}
        """
    )
    node = sample_node(roles=f"app, {role}")
    node.wire("postgres").run(grant)
    diff_client = DifferentialClient(node, role)
    reads = [select_product(key, "upper(name), 'small'::types.size") for key in (42, 5000, 5001)]
    diff_client.assert_cache_hit(*reads)

    node.wire("postgres").run(revoke)

    assert [diff_client.assert_same_reply(read).sqlstate for read in reads] == [DENIED] * 3


@pytest.mark.parametrize("restriction", ["table", "function"])
def test_a_forbidden_read_does_not_make_the_node_poll_the_catalog(
    db, sample_node, role, restriction
):
    db.sql(f"GRANT SELECT ON products TO {role}; {RESTRICTIONS[restriction].format(role=role)}")
    diff_client = DifferentialClient(sample_node(roles=f"app, {role}", max_lag="10min"), role)
    count_polls = """
        SELECT sum(calls) FROM pg_stat_statements JOIN pg_database d ON d.oid = dbid
        WHERE datname = %s AND query LIKE '%%pg_current_snapshot()%%pg_conf_load_time()%%'
    """
    [(poll_count,)] = db.server.sql(count_polls, (db.dbname,))

    for _ in range(20):
        assert diff_client.assert_same_reply(NAMES[0]).sqlstate == DENIED

    assert db.server.sql(count_polls, (db.dbname,))[0][0] - poll_count < 5


def test_the_catalog_is_read_by_a_login_without_privileges(db, sample_node):
    node = sample_node("bloom = off")
    node.stop()
    db.sql(
        """
        CREATE SCHEMA private;
        CREATE TYPE private.size AS ENUM ('small');
        ALTER TABLE products ADD size private.size;
        REVOKE ALL ON SCHEMA public FROM PUBLIC, seawall;
        REVOKE ALL ON ALL TABLES IN SCHEMA public FROM seawall;
        """
    )
    assert not db.fetch_value("SELECT has_schema_privilege('seawall', 'public', 'USAGE')")

    node.start()

    DifferentialClient(node).assert_cache_hit(select_product())


@pytest.mark.parametrize(
    "switch",
    ["SET ROLE {}", "SELECT set_config('role', '{}', false)", "DO 'BEGIN SET ROLE {}; END'"],
)
def test_set_role_changes_whose_entries_are_read(db, node, role, switch):
    db.sql(f"GRANT {role} TO app")
    diff_client = DifferentialClient(node)
    diff_client.assert_cache_hit(select_product())

    diff_client.run(switch.format(role))
    assert diff_client.assert_same_reply(select_product()).sqlstate == DENIED

    diff_client.run("RESET ROLE")
    diff_client.assert_cache_hit(select_product())


def test_set_session_authorization_changes_whose_entries_are_read(node, role):
    diff_client = DifferentialClient(node, "postgres")
    diff_client.run("SET SESSION AUTHORIZATION app")
    diff_client.assert_same_reply(select_product(), select_product())

    diff_client.run(f"SET SESSION AUTHORIZATION {role}")

    assert diff_client.assert_same_reply(select_product()).sqlstate == DENIED


def test_a_role_outside_roles_is_relayed(db, node):
    unlisted_role = db.create_role("guest")
    db.sql(f"GRANT SELECT ON products TO {unlisted_role}")
    DifferentialClient(node).assert_cache_hit(select_product())

    DifferentialClient(node, unlisted_role).assert_relayed(select_product())

    assert node.get_metric("seawall_relayed_total", reason="role") == 3


@pytest.mark.parametrize("promotion", ["ALTER ROLE {} SUPERUSER", "GRANT postgres TO {}"])
def test_a_role_with_superuser_privileges_is_cached(db, node, role, promotion):
    db.sql(f"GRANT SELECT ON products TO {role}")
    diff_client = DifferentialClient(node, role)

    node.wire("postgres").run(promotion.format(role))

    diff_client.assert_cache_hit(select_product())


def test_row_level_security_is_relayed_and_follows_each_tenant(db, sample_node):
    db.sql("ALTER TABLE products ENABLE ROW LEVEL SECURITY")
    db.sql("CREATE POLICY own ON products USING (category::text = current_setting('shop.tenant'))")
    node = sample_node()

    for tenant, rows in [(3, 1), (4, 0), (3, 1)]:
        diff_client = DifferentialClient(node, options=f"-c shop.tenant={tenant}")
        assert len(diff_client.assert_relayed(select_product()).rows) == rows


def test_a_role_that_takes_another_role_s_name_gets_none_of_its_entries(db, sample_node, role):
    successor = db.create_role("successor")
    db.sql(f"GRANT SELECT ON products TO {role}")
    node = sample_node(roles=f"app, {role}, {successor}")
    DifferentialClient(node, role).assert_cache_hit(select_product())

    swap = [(role, "spare_name"), (successor, role), ("spare_name", successor)]
    node.wire("postgres").run(";".join(f"ALTER ROLE {old} RENAME TO {new}" for old, new in swap))

    reply = DifferentialClient(node, role, password="successor-secret").assert_same_reply(
        select_product()
    )
    assert reply.sqlstate == DENIED


@pytest.mark.parametrize("domain_use", ["parameter type", "array parameter type", "cast"])
def test_a_domain_s_check_never_runs_on_seawall_s_own_connection(db, node, role, domain_use):
    db.sql(
        f"""
        GRANT SELECT ON products TO {role};
        CREATE DOMAIN own_login AS int CHECK (1 / (session_user = 'seawall')::int = 1);
        """
    )
    oid, array = db.sql("SELECT oid, typarray FROM pg_type WHERE typname = 'own_login'")[0]
    statement, value = {
        "parameter type": (parse(LOOKUP, types=[oid]), 42),
        "array parameter type": (parse(select_product("ANY ($1)"), types=[array]), "{42}"),
        "cast": (parse(f"{LOOKUP} AND 1::own_login = 1"), 42),
    }[domain_use]
    diff_client = DifferentialClient(node, role)
    diff_client.assert_cache_hit(select_product())

    # The check passes only for Seawall's login, so a row here would have come from a load.
    for _ in range(2):
        reply = diff_client.assert_same_reply(statement, bind([value]), execute(), SYNC)
        assert reply.sqlstate == "22012"


def test_a_node_leaves_no_statement_of_its_own_for_a_client_to_replace(db, node, role):
    """One that reports the context would let the client claim another role."""
    db.sql(f"GRANT SELECT ON products TO {role}")
    diff_client = DifferentialClient(node, role)
    diff_client.assert_cache_hit(*NAMES)

    assert diff_client.assert_same_reply("SELECT name FROM pg_prepared_statements").rows == []
    assert diff_client.assert_same_reply("SELECT name FROM pg_cursors").rows == []


def test_a_view_that_replaces_a_table_under_a_waiting_load_is_not_run_by_it(db, node):
    db.sql(
        "CREATE FUNCTION who() RETURNS text LANGUAGE plpgsql AS 'BEGIN RETURN session_user; END'"
    )
    client = node.wire()
    client.run(select_product(1, "name"))

    with db.lock_table("products") as migration:
        client.send(query(select_product(2, "name")))
        wait_until(lambda: db.count_blocked_queries("products"))
        migration.execute("ALTER TABLE products RENAME TO old")
        migration.execute("CREATE VIEW products AS SELECT id, who() AS name FROM old")

    assert client.read_until().rows == [(b"app",)]


def test_a_column_s_domain_runs_no_user_code_in_a_load(db, sample_node):
    db.sql(
        """
        CREATE FUNCTION is_own() RETURNS bool LANGUAGE sql AS $$SELECT session_user = 'seawall'$$;
        CREATE DOMAIN own_login AS int CHECK (VALUE IS NULL OR is_own());
        ALTER TABLE products ADD mark own_login;
        """
    )
    diff_client = DifferentialClient(sample_node())
    diff_client.assert_cache_hit(select_product())

    reply = diff_client.assert_same_reply(f"{select_product()} AND ARRAY[mark] = '{{1}}'")
    assert reply.sqlstate == "23514"


@pytest.mark.parametrize(
    "use",
    ["INDEX ON products (id) WHERE mine()", "STATISTICS s ON (mine() OR id = 1) FROM products"],
)
def test_an_owner_s_function_gains_nothing_when_a_load_is_planned(db, sample_node, use):
    """PostgreSQL evaluates mine() while it plans. Each call logs the login that it has."""
    node = sample_node()
    db.sql("ALTER TABLE products OWNER TO app")
    diff_client = DifferentialClient(node)
    diff_client.direct.run(
        """
        CREATE FUNCTION record_login() RETURNS bool LANGUAGE plpgsql AS $$
        BEGIN
            RAISE LOG 'planned in % as %, replication %', current_database(), session_user,
                (SELECT rolreplication FROM pg_roles WHERE rolname = session_user);
            RETURN true;
        END $$;
        CREATE FUNCTION mine() RETURNS bool IMMUTABLE LANGUAGE plpgsql
            AS 'BEGIN RETURN public.record_login(); END';
        """
    )
    diff_client.proxied.run(f"CREATE {use}")
    log_start = len(db.server.read_log())
    load_count = node.count_answers("load")

    diff_client.proxied.run(select_product())

    assert node.count_answers("load") == load_count + 1
    assert f"planned in {db.dbname} as app" in db.server.read_log()[log_start:]
    diff_client.assert_cache_hit(select_product())
    node.stop()
    node.start()  # scans the table for its Bloom filter
    calls = re.findall(f"planned in {db.dbname} as (.*)", db.server.read_log())
    assert set(calls) == {"app, replication f"}
