"""The event trigger keeps the publication correct during migrations, with no node running."""

import re
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest

from harness import Seawall, wait_until

PRODUCTS = "CREATE TABLE products (id int PRIMARY KEY, code int NOT NULL DEFAULT 0)"
PARTITIONED = """
    CREATE TABLE products (id int, code int NOT NULL DEFAULT 0) PARTITION BY LIST (id);
    CREATE TABLE one PARTITION OF products (PRIMARY KEY (id)) FOR VALUES IN (1)
"""
SUCCESSOR = PRODUCTS.replace("products", "successor")
PREFIXES = """
    [prefix product]
    table = products
    key = id

    [prefix order]
    table = sales.orders
    key = id
"""
WRITES = "INSERT INTO products (id) VALUES (1); UPDATE products SET code = 1; DELETE FROM products"
DROP_KEY = "ALTER TABLE products DROP CONSTRAINT products_pkey"
ADD_KEY = "ALTER TABLE products ADD PRIMARY KEY (id)"
USE_INDEX = """
    CREATE UNIQUE INDEX by_id ON products (id);
    ALTER TABLE products REPLICA IDENTITY USING INDEX by_id
"""
USE_FULL = "ALTER TABLE products REPLICA IDENTITY FULL"
USE_DEFAULT = "ALTER TABLE products REPLICA IDENTITY DEFAULT"
ADD_GENERATED = "ALTER TABLE products ADD twice int GENERATED ALWAYS AS (id * 2) STORED"


@pytest.fixture
def owner(db):
    """A connection of the application's unprivileged role, after a setup that found no table."""
    db.sql(f"GRANT CREATE ON DATABASE {db.dbname} TO app")
    node = Seawall(db, PREFIXES)
    node.setup()
    node.close()
    return connect_with_warnings(db, "app")


def connect_with_warnings(db, role, **options):
    connection = db.connect(role, prepare_threshold=None, **options)
    connection.warnings = []
    connection.add_notice_handler(
        lambda notice: notice.severity == "WARNING"
        and connection.warnings.append(notice.message_primary)
    )
    return connection


def list_published(db):
    return {name for (name,) in db.sql("SELECT prrelid::regclass FROM pg_publication_rel")}


def can_scan_key(db, table):
    return db.fetch_value(
        "SELECT array_agg(attname) = '{id}' AND bool_and(has_schema_privilege(grantee,"
        " relnamespace, 'USAGE')) FROM pg_class JOIN pg_attribute ON attrelid = oid,"
        " aclexplode(attacl) WHERE oid = %s::regclass AND grantee = 'seawall'::regrole",
        (table,),
    )


def wait_until_blocked(db, connection):
    query = "SELECT pg_blocking_pids(%s) <> '{}'"
    wait_until(lambda: db.fetch_value(query, (connection.info.backend_pid,)), "a lock wait")


@pytest.mark.parametrize(
    "migration, table",
    [
        (PRODUCTS, "products"),
        (f"{PRODUCTS}; DROP TABLE products; {PRODUCTS}", "products"),
        (f"CREATE TABLE products AS SELECT 1 AS id; {ADD_KEY}", "products"),
        (f"{SUCCESSOR}; ALTER TABLE successor RENAME TO products", "products"),
        (
            f"{SUCCESSOR.replace('id', 'no')}; ALTER TABLE successor RENAME TO products;"
            "ALTER TABLE products RENAME no TO id",
            "products",
        ),
        (f"{PRODUCTS}; CREATE TABLE child (PRIMARY KEY (id)) INHERITS (products)", "child"),
        (
            "CREATE UNLOGGED TABLE products (id int PRIMARY KEY); ALTER TABLE products SET LOGGED",
            "products",
        ),
        (f"CREATE SCHEMA shop {PRODUCTS}", "shop.products"),
        ("CREATE SCHEMA sales CREATE TABLE orders (id int PRIMARY KEY)", "sales.orders"),
        (
            "CREATE SCHEMA draft CREATE TABLE orders (id int PRIMARY KEY);"
            "ALTER SCHEMA draft RENAME TO sales",
            "sales.orders",
        ),
        (
            "CREATE SCHEMA sales; CREATE TABLE orders (id int PRIMARY KEY);"
            "ALTER TABLE orders SET SCHEMA sales",
            "sales.orders",
        ),
    ],
)
def test_a_covered_table_is_published_and_granted(db, owner, migration, table):
    owner.execute(migration)
    assert table in list_published(db) and can_scan_key(db, table)
    assert not owner.warnings


def test_other_tables_are_not_published(db, owner):
    owner.execute(f"{PRODUCTS}; {SUCCESSOR}; CREATE TABLE orders (id int PRIMARY KEY)")
    owner.execute(f"CREATE SCHEMA archive {PRODUCTS}; CREATE TEMP TABLE products (id int)")
    assert list_published(db) == {"products"} and not can_scan_key(db, "archive.products")
    assert not owner.warnings


def test_a_new_partition_is_granted(db, owner):
    owner.execute(PARTITIONED)
    owner.execute(f"{SUCCESSOR}; ALTER TABLE products ATTACH PARTITION successor DEFAULT")
    assert list_published(db) == {"products"}
    assert can_scan_key(db, "one") and can_scan_key(db, "successor")


# Each is a schema, a migration that removes its replica identity, and one that restores it.
IDENTITY_CHANGES = {
    "drop key": (PRODUCTS, DROP_KEY, ADD_KEY),
    "deferrable key": (PRODUCTS, f"{DROP_KEY}, ADD PRIMARY KEY (id) DEFERRABLE", USE_FULL),
    "nothing": (PRODUCTS, "ALTER TABLE products REPLICA IDENTITY NOTHING", USE_DEFAULT),
    "drop index": (f"{PRODUCTS}; {USE_INDEX}", "DROP INDEX by_id", USE_DEFAULT),
    "drop concurrently": (f"{PRODUCTS}; {USE_INDEX}", "DROP INDEX CONCURRENTLY by_id", USE_INDEX),
    "cascade": (
        "CREATE DOMAIN label AS int; CREATE TABLE products (id int, code int,"
        " label label DEFAULT 1 PRIMARY KEY)",
        "DROP DOMAIN label CASCADE",
        ADD_KEY,
    ),
    "generated column": (
        f"{PRODUCTS}; {USE_FULL}",
        ADD_GENERATED,
        "ALTER TABLE products DROP twice",
    ),
    "full": (f"{PRODUCTS}; {ADD_GENERATED}", USE_FULL, USE_DEFAULT),
    "partition key": (
        PARTITIONED,
        "ALTER TABLE one DROP CONSTRAINT one_pkey",
        "ALTER TABLE one REPLICA IDENTITY FULL",
    ),
    "partitioned key": (
        f"{PRODUCTS} PARTITION BY LIST (id); CREATE TABLE one PARTITION OF products DEFAULT",
        DROP_KEY,
        ADD_KEY,
    ),
    "new partition": (
        PARTITIONED,
        "CREATE TABLE rest PARTITION OF products DEFAULT",
        "DROP TABLE rest",
    ),
    "attached partition": (
        f"{PARTITIONED}; CREATE TABLE rest (LIKE products)",
        "ALTER TABLE products ATTACH PARTITION rest DEFAULT",
        "ALTER TABLE products DETACH PARTITION rest",
    ),
    "subpartition": (
        f"{PARTITIONED}; CREATE TABLE rest PARTITION OF products DEFAULT PARTITION BY LIST (id)",
        "CREATE TABLE leaf PARTITION OF rest DEFAULT",
        "DROP TABLE leaf",
    ),
}


@pytest.mark.parametrize("kind", IDENTITY_CHANGES)
def test_writes_succeed_while_a_table_has_no_identity(db, owner, kind):
    schema, removal, restoration = IDENTITY_CHANGES[kind]
    owner.execute(schema)
    assert list_published(db) == {"products"}

    owner.execute(removal)
    owner.execute(WRITES)
    assert not list_published(db)

    owner.execute(restoration)
    owner.execute(WRITES)
    assert list_published(db) == {"products"}
    [warning] = owner.warnings
    assert "products is no longer cached" in warning


def test_a_table_that_is_no_longer_covered_is_protected(db, owner):
    owner.execute(f"{PRODUCTS}; ALTER TABLE products RENAME TO retired")
    owner.execute("ALTER TABLE retired DROP CONSTRAINT products_pkey; DELETE FROM retired")
    assert not list_published(db)


def test_it_fires_under_session_replication_role_replica(db, owner):
    db.sql(f"SET session_replication_role = replica; {PRODUCTS}")
    assert list_published(db) == {"products"}
    db.sql(f"{DROP_KEY}; {WRITES}")


def test_an_old_snapshot_does_not_hide_the_publication(db, owner):
    owner.execute(PRODUCTS)
    db.sql("ALTER PUBLICATION seawall DROP TABLE products")
    owner.execute("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1")
    db.sql("ALTER PUBLICATION seawall ADD TABLE products")
    owner.execute(f"{DROP_KEY}; COMMIT")
    owner.execute(WRITES)


@pytest.mark.parametrize(
    "damage",
    [
        "DROP PUBLICATION seawall",
        "DROP FUNCTION seawall.get_configurations",
        "DROP FUNCTION seawall.execute_ddl",
    ],
)
def test_ddl_succeeds_when_the_trigger_cannot_work(db, owner, damage):
    db.sql(damage)
    owner.execute(f"{PRODUCTS}; {DROP_KEY}; {WRITES}")


def test_the_callers_search_path_and_settings_have_no_effect(db, owner):
    owner.execute(
        """
        CREATE FUNCTION format(text, name, text, regclass) RETURNS text RETURN 'SELECT 1';
        CREATE TEMP TABLE pg_publication_rel (unexpected int);
        SET search_path = pg_temp, public, pg_catalog;
        SET lock_timeout = '7s';
        BEGIN;
        CREATE TABLE public.products (id int PRIMARY KEY);
        """
    )
    assert owner.execute("SHOW lock_timeout").fetchall() == [("7s",)]
    owner.execute("COMMIT")
    assert list_published(db) == {"products"} and not owner.warnings


def test_an_open_migration_delays_another_only_briefly(db, owner):
    other = db.connect("app")
    other.execute(f"BEGIN; {PRODUCTS}")
    owner.execute("CREATE SCHEMA sales CREATE TABLE orders (id int PRIMARY KEY)")
    other.execute("COMMIT")
    # PostgreSQL 14 does not lock the publication.
    assert bool(owner.warnings) == ("sales.orders" not in list_published(db))

    owner.execute("ALTER TABLE sales.orders ADD total int")
    assert list_published(db) == {"products", "sales.orders"}


def test_removal_does_not_deadlock_on_the_publication(db, owner):
    owner.execute(PRODUCTS)
    other = db.connect("app")
    other.execute(WRITES)
    other.execute("BEGIN; CREATE SCHEMA sales CREATE TABLE orders (id int PRIMARY KEY)")
    owner.execute("BEGIN; LOCK products")
    with ThreadPoolExecutor() as pool:
        writes = pool.submit(other.execute, f"{WRITES}; COMMIT")
        wait_until_blocked(db, other)
        owner.execute(f"{DROP_KEY}; {WRITES}; COMMIT")
        writes.result()
    assert list_published(db) == {"sales.orders"}

    owner.execute(ADD_KEY)
    assert list_published(db) == {"products", "sales.orders"}
    owner.execute("DROP TABLE products")


def test_removal_waits_for_an_uncommitted_addition(db, owner):
    owner.execute(f"{PARTITIONED}; CREATE TABLE rest PARTITION OF products DEFAULT")
    other = db.connect("app")
    other.execute("BEGIN; ALTER TABLE rest REPLICA IDENTITY FULL")
    with ThreadPoolExecutor() as pool:
        migration = pool.submit(owner.execute, "ALTER TABLE one REPLICA IDENTITY NOTHING")
        wait_until_blocked(db, owner)
        other.execute("COMMIT")
        migration.result()
    owner.execute(WRITES)


def test_removal_waits_for_a_lock_on_the_parent(db, owner):
    owner.execute(PARTITIONED)
    other = db.connect("app")
    other.execute("BEGIN; LOCK ONLY products IN SHARE UPDATE EXCLUSIVE MODE")
    with ThreadPoolExecutor() as pool:
        migration = pool.submit(
            owner.execute,
            "BEGIN; SET lock_timeout = '7s'; ALTER TABLE one REPLICA IDENTITY NOTHING",
        )
        wait_until_blocked(db, owner)
        other.execute("COMMIT")
        migration.result()
    assert owner.execute("SHOW lock_timeout").fetchall() == [("7s",)]
    owner.execute(WRITES)


def test_opposite_lock_orders_do_not_deadlock(db, owner):
    owner.execute(PARTITIONED)
    owner.execute("BEGIN; LOCK one")
    other = db.connect("app")
    with ThreadPoolExecutor() as pool:
        migration = pool.submit(other.execute, "ALTER TABLE products ADD colour text")
        wait_until_blocked(db, other)
        owner.execute("ALTER TABLE one REPLICA IDENTITY NOTHING; COMMIT")
        migration.result()
    assert "no longer cached" in owner.warnings[0]
    owner.execute(WRITES)


def test_a_parent_is_not_published_during_ddl_on_another_partition(db, owner):
    owner.execute(f"{PARTITIONED}; CREATE TABLE rest PARTITION OF products DEFAULT")
    other = db.connect("app")
    other.execute("BEGIN; ALTER TABLE one REPLICA IDENTITY NOTHING")
    owner.execute("ALTER TABLE rest REPLICA IDENTITY FULL")
    other.execute("COMMIT")
    owner.execute(WRITES)


def test_messages_name_the_changed_relations(db, owner):
    owner.execute(f"{PARTITIONED}; {SUCCESSOR}")
    names = dict(db.sql("SELECT oid::text, relname FROM pg_class"))
    admin = db.connect("postgres")
    admin.execute("SELECT pg_create_logical_replication_slot(current_database(), 'pgoutput', true)")

    def read_messages(statement):
        owner.execute(statement)
        changes = admin.execute(
            "SELECT data FROM pg_logical_slot_get_binary_changes(current_database(), NULL, NULL,"
            " 'proto_version', '1', 'publication_names', 'seawall', 'messages', 'true')"
        )
        # A Message: the transactional flag, an LSN, the prefix, and the content with its size.
        matches = [
            re.fullmatch(rb"(?s)M\x01.{8}seawall_ddl\0.{4}(.*)", data) for (data,) in changes
        ]
        return [{names[oid] for oid in match[1].decode().split()} for match in matches if match]

    assert read_messages("ALTER TABLE successor ADD colour text") == [{"successor"}]
    assert read_messages("CREATE INDEX ON one (code)") == [{"one", "products"}]
    assert read_messages("GRANT SELECT ON successor TO PUBLIC") == [set()]
    assert read_messages("DROP TABLE successor") == [{"successor"}]
    assert (
        read_messages("CREATE TEMP TABLE scratch (id serial PRIMARY KEY); DROP TABLE scratch") == []
    )
    assert read_messages("BEGIN; DROP TABLE products; ROLLBACK") == []


def test_unrelated_tables_are_not_scanned(db, owner):
    """`owner` keeps the plans that it made for a small catalog, and a new session makes its own."""
    count_query = """
        SELECT sum(pg_stat_get_xact_tuples_returned(relation))
        FROM unnest('{pg_class,pg_class_oid_index,pg_class_relname_nsp_index}'::regclass[]) relation
    """

    def count_rows_read(connection):
        with connection.transaction():
            [(before,)] = connection.execute(count_query)
            connection.execute(f"{PRODUCTS}; {SUCCESSOR}; DROP TABLE products, successor")
            [(after,)] = connection.execute(count_query)
        return after - before

    count_rows_read(owner)
    db.sql(
        "SET seawall.skip_event_trigger = on;"
        "CREATE TABLE unrelated (id int PRIMARY KEY) PARTITION BY LIST (id);"
        + "".join(
            f"CREATE TABLE part_{n} PARTITION OF unrelated FOR VALUES IN ({n});" for n in range(500)
        )
    )
    for connection in owner, db.connect("app"):
        assert count_rows_read(connection) < 1000


def test_the_remedy_for_set_unlogged(db, owner):
    owner.execute(PRODUCTS)
    with pytest.raises(psycopg.errors.ObjectNotInPrerequisiteState):
        owner.execute("ALTER TABLE products SET UNLOGGED")

    db.sql("ALTER PUBLICATION seawall DROP TABLE products")
    owner.execute("ALTER TABLE products SET UNLOGGED")
    owner.execute("ALTER TABLE products SET LOGGED")

    assert list_published(db) == {"products"}


def test_a_migration_does_not_wait_for_another_that_holds_the_publication(db, owner):
    owner.execute(f"{PRODUCTS}; CREATE SCHEMA sales")
    other_migration = db.connect("app")
    other_migration.execute("BEGIN; CREATE TABLE sales.orders (id int PRIMARY KEY)")

    owner.execute("SET statement_timeout = '20s'")
    owner.execute(DROP_KEY)

    owner.execute(WRITES)
    other_migration.execute("COMMIT")
    assert db.sql("SELECT tablename FROM pg_publication_tables") == [("orders",)]


def test_every_procedural_function_has_a_fixed_search_path(db, owner):
    """A session compiles a function once, with the types that its first caller's path finds."""
    has_path = db.sql(
        "SELECT DISTINCT coalesce('search_path=pg_catalog, pg_temp' = ANY (proconfig), false)"
        " FROM pg_proc JOIN pg_language ON pg_language.oid = prolang"
        " WHERE pronamespace = 'seawall'::regnamespace AND lanname = 'plpgsql'"
    )
    assert has_path == [(True,)]


def test_ddl_succeeds_if_the_trigger_s_owner_may_not_emit_messages(db, owner):
    db.sql(
        f"""
        ALTER FUNCTION seawall.handle_ddl_event OWNER TO {(admin := db.create_role("admin"))};
        GRANT USAGE ON SCHEMA seawall TO {admin};
        GRANT EXECUTE ON ALL FUNCTIONS IN SCHEMA seawall TO {admin};
        DO $$ BEGIN EXECUTE (
            SELECT format('REVOKE EXECUTE ON FUNCTION %s FROM PUBLIC',
                          string_agg(oid::regprocedure::text, ','))
            FROM pg_proc WHERE proname = 'pg_logical_emit_message'); END $$
        """
    )

    owner.execute("CREATE TABLE unrelated (id int)")
    assert db.fetch_value("SELECT to_regclass('unrelated')") and not owner.warnings
