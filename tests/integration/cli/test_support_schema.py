"""The schema `seawall` that `setup` installs, and the column privileges of Seawall's login."""

import psycopg
import pytest

from harness import Seawall, run_seawall

PRODUCTS = "CREATE TABLE products (id int PRIMARY KEY, name text)"
PREFIX = "[prefix product]\ntable = products\nkey = id\n"
READ_SECRET = "SELECT seawall.read_cache_secret()"
READ_VERIFIERS = "SELECT * FROM seawall.read_verifiers() ORDER BY 1"
COLUMN_GRANTS = """
    SELECT attrelid::regclass::text, attname FROM pg_attribute, aclexplode(attacl)
    WHERE grantee = 'seawall'::regrole ORDER BY 1, 2
"""


@pytest.fixture
def node(db):
    """A node that is never started."""
    db.sql(PRODUCTS)
    node = Seawall(db, PREFIX)
    yield node
    node.close()


def apply_command(node, command):
    node.write_config()
    return run_seawall(command, "--apply", node.database.conninfo("postgres"), node.config_path)


def query_as(database, role, statement):
    return database.connect(role).execute(statement).fetchall()


def test_verifiers_are_those_of_the_last_configured_roles(db, node):
    reader = db.create_role("reader")
    expected = "SELECT rolname, rolpassword FROM pg_authid WHERE rolname = %s"
    for role in "app", reader:
        node.options["roles"] = role
        assert apply_command(node, "setup").returncode == 0
        assert query_as(db, "seawall", READ_VERIFIERS) == db.sql(expected, (role,))


def test_the_secret_is_stable_until_teardown(db, node):
    node.setup()
    [(secret,)] = query_as(db, "seawall", READ_SECRET)
    assert len(secret) == 32
    node.setup()
    assert query_as(db, "seawall", READ_SECRET) == [(secret,)]

    assert apply_command(node, "teardown").returncode == 0
    assert db.fetch_value("SELECT to_regnamespace('seawall')") is None
    node.setup()
    assert query_as(db, "seawall", READ_SECRET) != [(secret,)]


@pytest.mark.parametrize("statement", [READ_SECRET, READ_VERIFIERS, "TABLE seawall.cache_secret"])
def test_default_privileges_do_not_expose_secrets(db, node, statement):
    db.sql("ALTER DEFAULT PRIVILEGES GRANT ALL ON FUNCTIONS TO app")
    node.setup()
    assert not db.fetch_value("SELECT has_schema_privilege('app', 'seawall', 'USAGE, CREATE')")
    db.sql("GRANT USAGE ON SCHEMA seawall TO app")
    with pytest.raises(psycopg.errors.InsufficientPrivilege):
        query_as(db, "app", statement)


def test_execute_privilege_alone_returns_no_secret(db, node):
    node.setup()
    db.sql("GRANT USAGE ON SCHEMA seawall TO app")
    db.sql("GRANT EXECUTE ON ALL FUNCTIONS IN SCHEMA seawall TO app")
    assert query_as(db, "app", READ_SECRET) == [(None,)]
    assert query_as(db, "app", READ_VERIFIERS) == []


@pytest.mark.parametrize(
    "existing",
    [
        "CREATE SCHEMA seawall AUTHORIZATION app",
        "CREATE SCHEMA seawall CREATE TABLE tides (id int)",
        """CREATE SCHEMA seawall;
           CREATE FUNCTION seawall.get_configurations() RETURNS jsonb RETURN '{}'::jsonb;
           ALTER FUNCTION seawall.get_configurations OWNER TO app""",
    ],
    ids=["other owner", "other use", "function of another owner"],
)
def test_a_foreign_schema_is_neither_used_nor_dropped(db, node, existing):
    db.sql(existing)
    result = apply_command(node, "setup")
    assert result.returncode == 1 and "the schema seawall exists" in result.stderr
    assert "the schema seawall stays" in apply_command(node, "teardown").stdout
    assert db.fetch_value("SELECT to_regnamespace('seawall')")


def test_the_schema_stays_until_its_last_configuration_is_torn_down(db, node):
    for publication in "one", "two":
        node.options["publication"] = publication
        assert apply_command(node, "setup").returncode == 0
    assert "the schema seawall stays" in apply_command(node, "teardown").stdout
    assert query_as(db, "seawall", READ_VERIFIERS) and db.sql(COLUMN_GRANTS)

    node.options["publication"] = "one"
    assert "DROP SCHEMA seawall" in apply_command(node, "teardown").stdout
    assert not db.sql(COLUMN_GRANTS)


def test_only_key_columns_are_granted(db, node):
    db.sql(
        """
        CREATE SCHEMA "My shop" CREATE TABLE stock (shop int, sku text, count int,
            PRIMARY KEY (shop, sku)) PARTITION BY LIST (shop);
        CREATE TABLE stock_1 PARTITION OF "My shop".stock FOR VALUES IN (1);
        """
    )
    can_use_schema = "SELECT has_schema_privilege('seawall', 'My shop', 'USAGE')"
    db.sql('REVOKE ALL ON SCHEMA "My shop" FROM app')
    node.sections = "[prefix stock]\ntable = stock\nkey = sku\njoins = products"
    assert apply_command(node, "setup").returncode == 0
    assert db.sql(COLUMN_GRANTS) == [('"My shop".stock', "sku"), ("stock_1", "sku")]
    assert db.fetch_value(can_use_schema)

    assert apply_command(node, "teardown").returncode == 0
    assert not db.sql(COLUMN_GRANTS) and not db.fetch_value(can_use_schema)
