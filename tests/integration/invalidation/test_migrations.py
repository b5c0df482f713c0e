"""The schema changes while the node serves, through it or directly, and nothing is restarted."""

import time

import pytest

from harness import SHORT_LAG_OPTIONS, DifferentialClient
from harness.wire import SYNC, bind, describe_portal, execute, parse, query
from sample_schema import LOOKUP, rename_product, select_product

READS = [select_product(key) for key in (42, 5000, 5042)]
CHANGE = "UPDATE products SET category = category % 5 + 1"
COPY = """
    CREATE TABLE successor (LIKE products INCLUDING ALL);
    INSERT INTO successor VALUES (42, 'successor'), (5000, 'successor');
"""
ROUTES = pytest.mark.parametrize("route", ["through", "direct"])

MIGRATIONS = {
    "add column": "ALTER TABLE products ADD colour text DEFAULT 'red'",
    "drop column": "ALTER TABLE products DROP price",
    "rename column": "ALTER TABLE products RENAME name TO title",
    "change type": "ALTER TABLE products ALTER price TYPE numeric(10, 4)",
    "rewrite values": "ALTER TABLE products ALTER name TYPE text USING upper(name)",
    "rewrite keys": "ALTER TABLE products ALTER id TYPE int USING id + 5000",
    "widen key": "ALTER TABLE products ALTER id TYPE bigint",
    "replace key column": """
        ALTER TABLE products RENAME id TO old_id;
        ALTER TABLE products ADD id int;
        UPDATE products SET id = old_id + 5000
    """,
    "in a function": "SELECT migrate()",
    "in a trigger": "INSERT INTO deployments VALUES (1)",
}
REPLACEMENTS = {
    "drop and create": f"{COPY} DROP TABLE products; ALTER TABLE successor RENAME TO products",
    "swap by renaming": f"""
        {COPY}
        ALTER TABLE products RENAME TO retired;
        ALTER TABLE successor RENAME TO products
    """,
}
# The table is unpublished after these, until `setup` is run again.
UNPUBLISHING_CHANGES = {
    "leave the publication": "ALTER PUBLICATION seawall DROP TABLE products",
    "drop the publication": "DROP PUBLICATION seawall",
}
MIGRATOR = """
    CREATE FUNCTION migrate() RETURNS void LANGUAGE sql AS 'ALTER TABLE products DROP price';
    CREATE FUNCTION deploy() RETURNS trigger LANGUAGE plpgsql
        AS 'BEGIN PERFORM migrate(); RETURN NEW; END';
    CREATE TABLE deployments (n int);
    CREATE TRIGGER deploy BEFORE INSERT ON deployments FOR EACH ROW EXECUTE FUNCTION deploy();
"""


def migrate(diff_client, route, sql, *reads):
    """Returns the replies, which must be current at once ("through") or in max_lag ("direct")."""
    if route == "through":
        diff_client.node.wire("postgres").run(sql)
        return diff_client.assert_same_reply(*reads)
    diff_client.node.database.sql(sql)
    return diff_client.wait_until_same_reply(*reads)


@ROUTES
@pytest.mark.parametrize("kind", MIGRATIONS)
def test_a_migration_is_seen_and_the_table_is_cached_again(db, sample_node, kind, route):
    db.sql(MIGRATOR)
    diff_client = DifferentialClient(sample_node())
    old = diff_client.assert_cache_hit(*READS)

    assert migrate(diff_client, route, MIGRATIONS[kind], *READS) != old

    diff_client.assert_write_visible(CHANGE, *READS)


@ROUTES
@pytest.mark.parametrize("kind", REPLACEMENTS)
def test_a_replaced_table_is_cached_without_setup(sample_node, kind, route):
    diff_client = DifferentialClient(sample_node())
    old = diff_client.assert_cache_hit(*READS)

    assert migrate(diff_client, route, REPLACEMENTS[kind], *READS) != old

    diff_client.assert_write_visible(CHANGE, *READS)


@ROUTES
@pytest.mark.parametrize("kind", UNPUBLISHING_CHANGES)
def test_an_unpublished_table_is_relayed_and_reported_until_setup(sample_node, kind, route):
    node = sample_node()
    diff_client = DifferentialClient(node)
    diff_client.assert_cache_hit(*READS)
    log_start = len(node.read_log())

    migrate(diff_client, route, UNPUBLISHING_CHANGES[kind], *READS)
    migrate(diff_client, route, CHANGE, *READS)

    node.wait_for_metric("seawall_prefix_cached", 0, prefix="product")
    node.wait_for(lambda: "seawall setup" in node.read_log()[log_start:], "advice in the log")
    diff_client.assert_relayed(*READS)
    node.setup()
    diff_client.assert_write_visible(CHANGE, *READS)


@ROUTES
@pytest.mark.parametrize(
    "restriction",
    [
        pytest.param(
            "SET TABLE categories, products WHERE (id < 10)",
            marks=pytest.mark.min_server_version(15),
        ),
        pytest.param(
            "SET TABLE categories, products (name, price)", marks=pytest.mark.min_server_version(15)
        ),
        "SET (publish = 'insert')",
        "SET (publish = 'update, delete, truncate')",
    ],
)
def test_a_publication_that_leaves_changes_out_is_not_trusted(db, sample_node, restriction, route):
    diff_client = DifferentialClient(sample_node())
    old = diff_client.assert_cache_hit(*READS)
    # A column list without the key makes PostgreSQL refuse updates.
    writes = "INSERT INTO products VALUES (5000);" + (
        "" if "price" in restriction else rename_product()
    )

    migrate(diff_client, route, f"ALTER PUBLICATION seawall {restriction}", *READS)

    assert migrate(diff_client, route, writes, *READS) != old


@ROUTES
@pytest.mark.parametrize(
    "removal, restoration",
    [
        ("DROP TABLE products", "ADD TABLE products"),
        ("SET (publish = 'truncate')", "SET (publish = 'insert, update, delete, truncate')"),
    ],
    ids=["table", "actions"],
)
def test_a_gap_in_the_publication_between_two_catalog_polls_is_noticed(
    sample_node, removal, restoration, route
):
    diff_client = DifferentialClient(sample_node())
    old = diff_client.assert_cache_hit(*READS)
    alter = "ALTER PUBLICATION seawall"
    writes = f"{rename_product()}; INSERT INTO products VALUES (5000)"
    sql = f"{alter} {removal}; {writes}; {alter} {restoration}"

    assert migrate(diff_client, route, sql, *READS) != old

    diff_client.assert_write_visible(CHANGE, *READS)


@ROUTES
@pytest.mark.parametrize(
    "sql",
    [
        "DROP TABLE products",
        "ALTER TABLE products RENAME TO goods",
        "CREATE SCHEMA attic; ALTER TABLE products SET SCHEMA attic",
        "ALTER SCHEMA public RENAME TO attic",
        "ALTER TABLE products DROP id",
        "ALTER TABLE products ALTER id TYPE text",
        "CREATE SCHEMA app; CREATE TABLE app.products AS SELECT 5000 AS id",
        "CREATE TABLE extras () INHERITS (products); INSERT INTO extras VALUES (42), (5000)",
        "ALTER TABLE products RENAME TO goods; CREATE VIEW products AS SELECT 5000 AS id",
    ],
)
def test_a_name_that_resolves_to_another_object_is_detected(sample_node, sql, route):
    diff_client = DifferentialClient(sample_node())
    old = diff_client.assert_cache_hit(*READS)

    assert migrate(diff_client, route, sql, *READS) != old


@ROUTES
def test_a_prepared_select_star_handles_a_new_column_as_on_postgres(sample_node, route):
    node = sample_node()
    early, late = DifferentialClient(node), DifferentialClient(node)
    run = bind([42], "s"), describe_portal(), execute(), SYNC
    early.assert_same_reply(parse(LOOKUP, "s"), parse(select_product("$1", "name"), "names"), SYNC)
    early.assert_cache_hit(*run)

    assert migrate(early, route, MIGRATIONS["add column"], *run).sqlstate == "0A000"

    late.assert_same_reply(parse(LOOKUP, "s"), SYNC)
    assert late.assert_cache_hit(*run).rows[0][-1] == b"red"
    assert early.assert_same_reply(*run).sqlstate == "0A000"
    assert early.assert_same_reply(bind([42], "names"), execute(), SYNC).rows == [(b"product 42",)]


@ROUTES
@pytest.mark.parametrize(
    "type, value, change",
    [
        ("TYPE extra AS ENUM ('small')", "small", "ALTER TYPE extra RENAME VALUE 'small' TO 'S'"),
        ("TYPE extra AS (a int)", "(1)", "ALTER TYPE extra ADD ATTRIBUTE b int"),
        ("DOMAIN extra AS regclass", "categories", "ALTER TABLE categories RENAME TO kinds"),
    ],
    ids=["enum", "composite", "regclass"],
)
def test_a_change_to_a_column_s_type_is_seen(db, sample_node, type, value, change, route):
    db.sql(f"CREATE {type}; ALTER TABLE products ADD extra extra DEFAULT '{value}'")
    diff_client = DifferentialClient(sample_node())
    old = diff_client.assert_same_reply(select_product(), select_product())

    assert migrate(diff_client, route, change, select_product(), select_product()) != old


@ROUTES
def test_a_new_function_that_fits_better_than_a_built_in_is_used(sample_node, route):
    diff_client = DifferentialClient(sample_node())
    read = select_product(42, "round(id)")
    diff_client.assert_cache_hit(read)
    sql = "CREATE FUNCTION round(int) RETURNS int LANGUAGE sql AS 'SELECT 0'"

    assert migrate(diff_client, route, sql, read).rows == [(b"0",)]


def test_a_table_that_loses_its_primary_key_stays_consistent(sample_node):
    diff_client = DifferentialClient(sample_node())
    diff_client.assert_cache_hit(*READS)

    migrate(diff_client, "through", "ALTER TABLE products DROP CONSTRAINT products_pkey", *READS)
    diff_client.assert_same_reply(rename_product())
    diff_client.proxied.run("INSERT INTO products VALUES (42), (5000)")

    assert len(diff_client.assert_same_reply(*READS).rows) == 3


@pytest.fixture
def start_partitioned(db, seawall):
    db.sql(
        """
        CREATE TABLE products (id int PRIMARY KEY, name text) PARTITION BY RANGE (id);
        CREATE TABLE low PARTITION OF products FOR VALUES FROM (0) TO (100);
        INSERT INTO products VALUES (42, 'product 42');
        CREATE TABLE high (LIKE products INCLUDING ALL);
        INSERT INTO high VALUES (5000, 'attached');
        """
    )
    sections = "[prefix product]\ntable = products\nkey = id"
    return lambda **options: DifferentialClient(
        seawall(sections, **{**SHORT_LAG_OPTIONS, **options})
    )


ATTACH = "ALTER TABLE products ATTACH PARTITION high DEFAULT"
DETACH = "ALTER TABLE products DETACH PARTITION"


@ROUTES
@pytest.mark.parametrize(
    "sql",
    [
        ATTACH,
        f"{DETACH} low",
        "DROP TABLE low",
        "CREATE TABLE newer PARTITION OF products DEFAULT; INSERT INTO products VALUES (5000)",
        f"""
        {DETACH} low;
        UPDATE low SET name = 'changed';
        ALTER TABLE products ATTACH PARTITION low FOR VALUES FROM (0) TO (100)
        """,
        "ALTER PUBLICATION seawall SET (publish_via_partition_root); TRUNCATE low",
    ],
    ids=["attach", "detach", "drop", "create", "detach, write, attach", "truncate via the root"],
)
def test_a_change_of_partitions_is_seen(start_partitioned, sql, route):
    diff_client = start_partitioned()
    old = diff_client.assert_cache_hit(*READS)

    assert migrate(diff_client, route, sql, *READS) != old


def test_a_new_partition_is_cached_and_invalidated_without_setup(db, start_partitioned):
    diff_client = start_partitioned()
    diff_client.assert_cache_hit(*READS)

    migrate(diff_client, "direct", ATTACH, *READS)

    diff_client.assert_write_visible("UPDATE high SET name = 'changed'", *READS)


def test_a_partition_attached_only_between_two_catalog_polls_leaves_no_stale_entry(
    db, start_partitioned
):
    diff_client = start_partitioned(max_lag="2s")
    diff_client.assert_cache_hit(select_product())
    both = "SELECT * FROM products WHERE id IN (42, 5000) ORDER BY id"

    db.sql(ATTACH)
    diff_client.proxied.run(both)
    db.sql(f"{DETACH} high")

    assert len(diff_client.wait_until_same_reply(both).rows) == 1


def test_a_table_that_does_not_exist_at_the_start_is_cached_once_it_does(db, sample_node):
    node = sample_node()
    node.stop()
    db.sql("ALTER TABLE products RENAME TO coming")
    node.start()
    diff_client = DifferentialClient(node)
    assert diff_client.assert_same_reply(select_product()).sqlstate == "42P01"

    db.sql("ALTER TABLE coming RENAME TO products")

    diff_client.assert_write_visible(rename_product(), select_product())


@pytest.mark.parametrize(
    "change",
    [
        "ALTER PUBLICATION seawall DROP TABLE products",
        "ALTER PUBLICATION seawall SET (publish = 'insert')",
        "ALTER TABLE products RENAME TO old; CREATE TABLE products AS TABLE old",
    ],
)
@pytest.mark.parametrize("idle_seconds", [0, 1.1], ids=["with commit wait", "without commit wait"])
def test_an_own_write_is_seen_just_after_its_table_has_left_the_publication(
    db, sample_node, change, idle_seconds
):
    diff_client = DifferentialClient(sample_node(max_lag="1min"))
    diff_client.assert_write_visible(rename_product(42, "first"), select_product(42, "name"))
    diff_client.assert_cache_hit(select_product(42, "name"))
    time.sleep(idle_seconds)

    db.sql(change)
    reply = diff_client.proxied.exchange(
        query(rename_product(42, "second")), query(select_product(42, "name"))
    )

    assert reply.rows == [(b"second",)]
