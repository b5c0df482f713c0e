"""`seawall setup` and `teardown`, checked against the catalog's contents afterwards."""

import os
import subprocess
from pathlib import Path

import pytest
from psycopg.conninfo import make_conninfo

from harness import find_pg_program, run_seawall

PRODUCTS = "CREATE TABLE products (id int PRIMARY KEY, name text)"
GENERATED = "twice int GENERATED ALWAYS AS (id * 2) STORED"
FULL_WITH_GENERATED = f"""
    CREATE TABLE products (id int PRIMARY KEY, {GENERATED});
    ALTER TABLE products REPLICA IDENTITY FULL
"""
PREFIX = "[prefix product]\ntable = products\nkey = id\n"


class Installation:
    """A configuration for `db`, whose login does not exist yet."""

    def __init__(self, db, config_path):
        self.db = db
        self.config_path = config_path
        self.login = f"login_{db.dbname}"

    def write_config(self, sections=PREFIX, roles="app"):
        postgres = make_conninfo(**self.db.get_login_options(self.login))
        self.config_path.write_text(
            f"[seawall]\npostgres = {postgres}\nroles = {roles}\n{sections}"
        )

    def run(self, command, admin="postgres", **login):
        return run_seawall(command, "--apply", self.db.conninfo(admin, **login), self.config_path)

    def run_successfully(self, command, **options):
        result = self.run(command, **options)
        assert result.returncode == 0, result.stderr
        return result.stdout

    def get_setup_error(self, **options):
        before = self.get_state()
        result = self.run("setup", **options)
        assert result.returncode == 1, result.stdout
        assert self.get_state() == before
        return result.stderr

    def apply_release_setup(self):
        """Runs the script that `seawall setup` of version 0.1.0 printed for PREFIX."""
        script = Path(__file__).with_name("setup-0.1.0.sql").read_text()
        self.db.sql(
            script.replace("DATABASE_NAME", self.db.dbname).replace("LOGIN_NAME", self.login)
        )

    def list_published_tables(self):
        return {row[0] for row in self.db.sql("SELECT prrelid::regclass FROM pg_publication_rel")}

    def list_memberships(self):
        query = "SELECT roleid::regrole FROM pg_auth_members WHERE member = %s::regrole"
        return {role for (role,) in self.db.sql(query, (self.login,))}

    def get_state(self):
        roles = "SELECT rolname, rolreplication FROM pg_roles ORDER BY 1"
        grants = "SELECT roleid, member FROM pg_auth_members ORDER BY 1, 2"
        publications = self.db.sql("SELECT pubname FROM pg_publication")
        return self.db.sql(roles), self.db.sql(grants), publications, self.list_published_tables()


@pytest.fixture
def installation(db, tmp_path):
    installation = Installation(db, tmp_path / "seawall.conf")
    installation.write_config()
    yield installation
    for (role,) in db.sql(
        "SELECT rolname FROM pg_roles WHERE rolname LIKE %s", (f"%_{db.dbname}",)
    ):
        db.sql(f"DROP OWNED BY {role} CASCADE; DROP ROLE {role}")


def test_setup_creates_the_login_and_the_publication_once(db, installation):
    db.sql(f"{PRODUCTS}; CREATE TABLE bystander (id int)")
    assert f"ran: CREATE ROLE {installation.login} LOGIN;" in installation.run_successfully("setup")
    assert installation.list_published_tables() == {"products"}
    assert db.sql("SELECT puballtables, pubviaroot, pubtruncate FROM pg_publication") == [
        (False, False, True)
    ]
    assert db.sql(
        "SELECT rolsuper, rolreplication, pg_has_role(oid, 'app', 'MEMBER') FROM pg_roles"
        " WHERE rolname = %s",
        (installation.login,),
    ) == [(False, True, False)]
    assert installation.run_successfully("setup") == "nothing to change\n"


def test_the_printed_script_does_the_same_in_psql(db, installation):
    db.sql(PRODUCTS)
    script = run_seawall("setup", installation.config_path).stdout
    assert not installation.list_published_tables()
    subprocess.run(
        [find_pg_program("psql"), "-qX", "-v", "ON_ERROR_STOP=1"],
        input=script.encode(),
        env={**os.environ, **db.get_environment("postgres")},
        check=True,
    )
    assert installation.run_successfully("setup") == "nothing to change\n"


def test_setup_only_adds(db, installation):
    db.sql(f"{PRODUCTS}; CREATE TABLE users (id int PRIMARY KEY)")
    installation.run_successfully("setup")
    installation.write_config("[prefix user]\ntable = users\n")
    installation.run_successfully("setup")
    assert installation.list_published_tables() == {"products", "users"}


def test_names_with_special_characters_are_quoted(db, installation):
    name = '"it\'s $seawall$; \\ ""é"" %s --"'
    db.sql(f"CREATE TABLE {name} ({name} int PRIMARY KEY)")
    installation.write_config(
        f"publication = {name}\n[prefix größe]\ntable = {name}\nkey = {name}\n"
    )
    installation.run_successfully("setup")
    assert installation.list_published_tables() == {name}
    installation.run_successfully("teardown")
    assert not db.sql("SELECT FROM pg_publication")


@pytest.mark.parametrize(
    "schemas, expected_table",
    [(["a", "public"], "products"), (["a"], "a.products"), (["a", "b"], None)],
)
def test_an_unqualified_table_name_is_resolved(db, installation, schemas, expected_table):
    db.sql("CREATE SCHEMA a; CREATE SCHEMA b")
    for schema in schemas:
        db.sql(f"CREATE TABLE {schema}.products (id int PRIMARY KEY)")
    if expected_table:
        installation.run_successfully("setup")
        assert installation.list_published_tables() == {expected_table}
    else:
        assert "could be any of a.products, b.products" in installation.get_setup_error()


@pytest.mark.parametrize(
    "schema, cause, fix",
    [
        ("CREATE VIEW products AS SELECT 1 AS id", "is a view", "until_expiry"),
        ("CREATE UNLOGGED TABLE products (id int PRIMARY KEY)", "unlogged", "until_expiry"),
        ("CREATE TABLE products (code int PRIMARY KEY)", "no column id", "columns are code"),
    ],
)
def test_a_table_that_cannot_be_published_is_refused(db, installation, schema, cause, fix):
    db.sql(schema)
    message = installation.get_setup_error()
    assert cause in message and fix in message


@pytest.mark.parametrize(
    "schema, expected_statement",
    [
        ("CREATE TABLE products (id int, tag int)", "products REPLICA IDENTITY FULL"),
        ("CREATE TABLE products (id int PRIMARY KEY DEFERRABLE)", "products REPLICA IDENTITY FULL"),
        (
            f"{PRODUCTS}; ALTER TABLE products REPLICA IDENTITY NOTHING",
            "products REPLICA IDENTITY DEFAULT",
        ),
        (f"{PRODUCTS}; CREATE TABLE child () INHERITS (products)", "child REPLICA IDENTITY FULL"),
        (
            """CREATE TABLE products (id int) PARTITION BY LIST (id);
               CREATE TABLE rest PARTITION OF products DEFAULT""",
            "rest REPLICA IDENTITY FULL",
        ),
        (
            f"CREATE TABLE products (id int NOT NULL UNIQUE, tag int UNIQUE, {GENERATED})",
            "products REPLICA IDENTITY USING INDEX products_id_key",
        ),
    ],
    ids=["link table", "deferrable", "nothing", "child", "partition", "generated column"],
)
def test_a_table_without_replica_identity_is_given_one(
    db, installation, schema, expected_statement
):
    db.sql(schema)
    assert f"ran: ALTER TABLE public.{expected_statement};" in installation.run_successfully(
        "setup"
    )
    assert "products" in installation.list_published_tables()
    db.sql("INSERT INTO products VALUES (1); UPDATE products SET id = 2; DELETE FROM products")
    assert "ran:" not in installation.run_successfully("setup")
    assert "replica identities that setup gave to tables stay" in installation.run_successfully(
        "teardown"
    )


@pytest.mark.parametrize(
    "schema, cause, fix",
    [
        ('CREATE TABLE "Products" (id int)', "no table products", 'mean public."Products"?'),
        (f"CREATE TABLE products (id int, {GENERATED})", "generated column", "a primary key"),
        (FULL_WITH_GENERATED, "fail on PostgreSQL 18", "products REPLICA IDENTITY DEFAULT"),
    ],
)
def test_a_warning_about_one_prefix_does_not_stop_the_others(db, installation, schema, cause, fix):
    db.sql(f"{schema}; CREATE TABLE users (id int PRIMARY KEY)")
    installation.write_config(PREFIX + "[prefix user]\ntable = users\n")
    output = installation.run_successfully("setup")
    assert cause in output and fix in output
    assert installation.list_published_tables() == {"users"}


@pytest.mark.parametrize("table", ["products", "users"], ids=["covered", "not covered"])
def test_a_published_table_that_postgresql_18_cannot_update_is_removed(db, installation, table):
    """Earlier versions accept this state, and pg_upgrade preserves it."""
    db.sql(f"{FULL_WITH_GENERATED}; CREATE TABLE users (id int PRIMARY KEY)")
    db.sql("CREATE PUBLICATION seawall FOR TABLE products, users")
    installation.write_config(f"[prefix item]\ntable = {table}\n")
    installation.run_successfully("setup")
    assert installation.list_published_tables() == {"users"}
    db.sql("INSERT INTO products VALUES (1); UPDATE products SET id = 2")


def test_writes_work_on_every_partition_and_child(db, installation):
    db.sql(
        """
        CREATE TABLE products (id int PRIMARY KEY) PARTITION BY LIST (id);
        CREATE TABLE one PARTITION OF products FOR VALUES IN (1);
        CREATE TABLE log (id int); ALTER TABLE log REPLICA IDENTITY FULL;
        CREATE TABLE old_log (PRIMARY KEY (id)) INHERITS (log);
        """
    )
    installation.write_config(PREFIX + "joins = log\n")
    installation.run_successfully("setup")
    db.sql("CREATE TABLE two PARTITION OF products FOR VALUES IN (2)")
    db.sql("INSERT INTO products VALUES (1), (2); DELETE FROM products; DELETE FROM log")
    tables = db.sql("SELECT tablename FROM pg_publication_tables ORDER BY 1")
    assert tables == [("log",), ("old_log",), ("one",), ("two",)]


def test_an_until_expiry_table_is_not_published(db, installation):
    db.sql("CREATE TABLE products (id int)")
    installation.write_config(PREFIX + "consistency = until_expiry\n")
    installation.run_successfully("setup")
    assert not installation.list_published_tables()


def test_a_missing_role_is_refused(db, installation):
    db.sql(PRODUCTS)
    installation.write_config(roles="app, nobody")
    assert "nobody does not exist" in installation.get_setup_error()


def test_a_superuser_is_accepted_and_not_granted(db, installation):
    db.sql(PRODUCTS)
    installation.write_config(roles="postgres")
    installation.run_successfully("setup")
    assert not installation.list_memberships()


def test_setup_revokes_the_memberships_that_0_1_0_granted(db, installation):
    db.sql(PRODUCTS)
    installation.apply_release_setup()
    db.sql(f"GRANT pg_monitor TO {installation.login}")
    assert installation.list_memberships() == {"app", "pg_monitor"}

    assert "is a member of pg_monitor" in installation.run_successfully("setup")

    assert installation.list_memberships() == {"pg_monitor"}
    assert installation.list_published_tables() == {"products"}
    assert "ran:" not in installation.run_successfully("setup")


@pytest.mark.parametrize(
    "definition, cause",
    [
        ("FOR ALL TABLES", "FOR ALL TABLES"),
        ("WITH (publish_via_partition_root)", "publish_via_partition_root"),
        ("WITH (publish = 'insert')", "does not publish all"),
        pytest.param(
            "FOR TABLE products WHERE (id > 0)",
            "row filter",
            marks=pytest.mark.min_server_version(15),
        ),
    ],
)
def test_an_unsuitable_publication_is_refused_and_unchanged(db, installation, definition, cause):
    db.sql(f"{PRODUCTS}; CREATE PUBLICATION seawall {definition}")
    assert cause in installation.get_setup_error()


def test_another_database_is_refused(db, installation):
    assert f"the configuration is for {db.dbname}" in installation.get_setup_error(
        dbname="postgres"
    )


def test_a_locked_table_makes_setup_time_out(db, installation):
    db.sql(PRODUCTS)
    with db.lock_table("products"):
        assert "waited too long for a lock" in installation.get_setup_error()


def test_an_admin_who_is_no_superuser_is_told_what_to_do(db, installation):
    admin = {"admin": f"admin_{db.dbname}", "password": "secret"}
    db.sql(
        f"""
        {PRODUCTS};
        CREATE ROLE {admin["admin"]} LOGIN CREATEROLE PASSWORD 'secret';
        GRANT CREATE ON DATABASE {db.dbname} TO {admin["admin"]};
        """
    )
    assert "replication right the provider's way" in installation.get_setup_error(**admin)
    db.sql(f"CREATE ROLE {installation.login} LOGIN REPLICATION")
    assert "must own the publication and its tables" in installation.get_setup_error(**admin)
    db.sql(f"ALTER TABLE products OWNER TO {admin['admin']}")
    db.sql(
        f"""
        CREATE TABLE events (id int) PARTITION BY LIST (id);
        ALTER TABLE events OWNER TO {admin["admin"]}
        """
    )
    installation.write_config(PREFIX + "[prefix event]\ntable = events\n")
    output = installation.run_successfully("setup", **admin)
    assert "read_verifiers() is left out" in output and "event trigger is left out" in output
    assert "no primary key for new partitions" in output
    assert installation.list_published_tables() == {"products"}
    assert "ran:" not in installation.run_successfully("setup", **admin)
    installation.run_successfully("teardown", **admin)
    assert not db.sql("SELECT FROM pg_namespace WHERE nspname = 'seawall'")


def test_teardown_undoes_setup(db, installation):
    db.sql(f"{PRODUCTS}; CREATE ROLE {installation.login} LOGIN")
    db.sql(f"REVOKE CONNECT ON DATABASE {db.dbname} FROM PUBLIC")
    can_connect = (
        f"SELECT has_database_privilege('{installation.login}', current_database(), 'CONNECT')"
    )
    before = installation.get_state()
    installation.run_successfully("setup")
    assert db.fetch_value(can_connect)
    installation.run_successfully("teardown")
    assert installation.get_state() == before and not db.fetch_value(can_connect)
    assert installation.run_successfully("teardown") == "nothing to change\n"


def test_teardown_keeps_what_setup_did_not_create(db, installation):
    db.sql(
        f"""
        {PRODUCTS}; CREATE TABLE users (id int PRIMARY KEY);
        CREATE PUBLICATION seawall FOR TABLE users; COMMENT ON PUBLICATION seawall IS 'ours';
        CREATE ROLE {installation.login} LOGIN REPLICATION IN ROLE app;
        """
    )
    before = installation.get_state()
    installation.run_successfully("setup")
    assert "the publication seawall stays" in installation.run_successfully("teardown")
    assert installation.get_state() == before
    assert (
        db.fetch_value("SELECT obj_description(oid, 'pg_publication') FROM pg_publication")
        == "ours"
    )


@pytest.mark.parametrize("upgrades_first", [False, True])
def test_teardown_of_a_database_that_0_1_0_set_up(db, installation, upgrades_first):
    db.sql(f"{PRODUCTS}; CREATE ROLE {installation.login} LOGIN")
    before = installation.get_state()
    installation.apply_release_setup()
    assert installation.get_state() != before
    if upgrades_first:
        assert "CREATE EVENT TRIGGER" in installation.run_successfully("setup")
    installation.run_successfully("teardown")
    assert installation.get_state() == before and not db.sql("SELECT FROM pg_event_trigger")
    db.sql(f"DROP ROLE {installation.login}")
