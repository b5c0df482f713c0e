"""A Bloom filter scan never blocks a migration, and a migration never makes a filter omit a row."""

import contextlib
import re

import pytest

from harness import DifferentialClient, suspend_processes, wait_until, wire
from sample_schema import select_product

PREFIX = "[prefix product]\ntable = products\nkey = id\n"
ROWS = "INSERT INTO products SELECT n, n, 1 FROM generate_series(1, 100) AS n;"
TABLE = "CREATE TABLE products (id int PRIMARY KEY, other_id int, price int)"
PLAIN = f"{TABLE}; {ROWS}"
PARTITIONED = f"""
    {TABLE} PARTITION BY RANGE (id);
    CREATE TABLE low PARTITION OF products FOR VALUES FROM (0) TO (50);
    CREATE TABLE high PARTITION OF products DEFAULT;
    {ROWS}
"""
ADD_COLUMN = "ALTER TABLE products ADD colour text"
# Below the scan's own lock_timeout of 5 s, which would also release its locks.
LOCK_TIMEOUT = "SET lock_timeout = '3s'"
SCAN_ACTIVITY = """
    SELECT state, wait_event FROM pg_stat_activity
    WHERE datname = current_database() AND application_name = 'seawall scan'
"""
SCAN_LOCK = "SELECT pg_advisory_lock(hashtextextended('seawall filter scan', 0))"


def wait_for_scan(db, wait_event):
    wait_until(lambda: wait_event in dict(db.sql(SCAN_ACTIVITY)).values(), f"{wait_event} wait")


def assert_filter_has_keys(node, keys):
    """Waits until the filter answers for absent keys, then reads each of `keys`."""
    diff_client = DifferentialClient(node)
    answer_count = node.count_answers("bloom")
    absent_keys = iter(range(1_000_000, 2_000_000))
    wait_until(
        lambda: diff_client.assert_same_reply(select_product(next(absent_keys), "id"))
        and node.count_answers("bloom") > answer_count,
        "an answer from the filter",
    )
    reply = diff_client.assert_same_reply(*(select_product(key, "id") for key in keys))
    assert len(reply.rows) == len(keys)


@pytest.fixture
def start_node(db, seawall):
    """With this max_lag, no periodic catalog poll replaces a wrong filter before it is read."""

    def create_schema_and_node(schema, policy=""):
        db.sql(schema)
        return seawall(PREFIX + policy, redis=None, max_lag="1min")

    return create_schema_and_node


def start_scan(node):
    """For a node that was started with bloom = off."""
    node.sections = PREFIX
    node.reload()


@pytest.mark.parametrize(
    "schema, table, rewrite",
    [
        (PLAIN, "products", "ALTER TABLE products ALTER price TYPE bigint"),
        (PLAIN, "products", f"TRUNCATE products; {ROWS}"),
        (PLAIN, "products", "CLUSTER products USING products_pkey"),
        (PARTITIONED, "products", "ALTER TABLE products ALTER price TYPE bigint"),
        (PARTITIONED, "high", "ALTER TABLE high SET UNLOGGED; ALTER TABLE high SET LOGGED"),
    ],
    ids=["change type", "truncate and reload", "cluster", "partitioned", "one partition"],
)
def test_a_rewrite_that_is_queued_behind_the_scan_hides_no_row(
    db, start_node, schema, table, rewrite
):
    node = start_node(schema, "bloom = off")
    migration = db.wire("postgres")
    pid = int(migration.run("SELECT pg_backend_pid()").rows[0][0])
    with db.lock_table(table):
        start_scan(node)
        wait_for_scan(db, "relation")
        migration.send(wire.query(f"BEGIN; {rewrite}"))
        wait_until(
            lambda: db.fetch_value("SELECT pg_blocking_pids(%s)", (pid,)), "the lock request"
        )
    assert migration.read_until().error is None
    wait_until(
        lambda: db.sql(SCAN_ACTIVITY) == [("active", "relation")]
        or node.get_metric("seawall_filter_ready"),
        "the scan to finish, or to wait for the rewrite",
    )

    migration.run("COMMIT")

    assert_filter_has_keys(node, range(1, 101))


def list_filter_sizes(node):
    """Waits for the first filter, and returns the key count of each that has been built."""
    return node.wait_for(
        lambda: [int(size) for size in re.findall(r"filter of (\d+) keys", node.read_log())],
        "a filter",
    )


@contextlib.contextmanager
def block_scan_until_commit(db, node, statements):
    """Starts a scan that waits for a lock of `statements`, which commit after its snapshot.

    The replication stream is suspended meanwhile, so only the scan can notice them.
    """
    writer = db.wire("postgres")
    writer.run("BEGIN", statements)
    start_scan(node)
    wait_for_scan(db, "relation")
    with suspend_processes(*db.list_wal_sender_pids()):
        writer.run("COMMIT")
        yield


@pytest.mark.parametrize(
    "schema, migration",
    [
        (PLAIN, "ALTER TABLE products ALTER price TYPE bigint"),
        (PLAIN, f"TRUNCATE products; {ROWS}"),
        (PARTITIONED, "ALTER TABLE high SET UNLOGGED; ALTER TABLE high SET LOGGED"),
        (
            PARTITIONED,
            """
            ALTER TABLE products DETACH PARTITION high; ALTER TABLE high RENAME TO detached;
            CREATE TABLE high (LIKE products INCLUDING ALL); INSERT INTO high TABLE detached;
            GRANT SELECT (id) ON high TO seawall;
            ALTER TABLE products ATTACH PARTITION high DEFAULT
            """,
        ),
    ],
    ids=["change type", "truncate and reload", "rewrite a partition", "replace a partition"],
)
def test_ddl_between_the_snapshot_and_the_lock_hides_no_row(db, start_node, schema, migration):
    node = start_node(schema, "bloom = off")

    with block_scan_until_commit(db, node, migration):
        node.wait_for(lambda: re.search("overlapped DDL|built a", node.read_log()), "the scan")

    assert_filter_has_keys(node, range(1, 101))
    assert set(list_filter_sizes(node)) == {100}


def test_a_row_that_moves_to_a_scanned_partition_is_not_missed(db, start_node):
    schema = f"""
        CREATE TABLE products (id int, other_id int, price int, PRIMARY KEY (id, other_id))
            PARTITION BY RANGE (other_id);
        CREATE TABLE low PARTITION OF products FOR VALUES FROM (0) TO (30);
        CREATE TABLE middle PARTITION OF products FOR VALUES FROM (30) TO (60);
        CREATE TABLE high PARTITION OF products DEFAULT;
        {ROWS}
    """
    node = start_node(schema, "bloom = off")
    move_rows = "LOCK middle; UPDATE products SET other_id = 0 WHERE other_id > 90"

    with block_scan_until_commit(db, node, move_rows):
        assert list_filter_sizes(node) == [100]


def test_a_scan_locks_one_partition_at_a_time(db, start_node):
    partitions = "".join(
        f"CREATE TABLE part_{key} PARTITION OF products FOR VALUES IN ({key});"
        for key in range(1, 101)
    )
    node = start_node(f"{TABLE} PARTITION BY LIST (id); {partitions} {ROWS}", "bloom = off")
    locked_tables = """
        SELECT relname FROM pg_stat_activity JOIN pg_locks USING (pid)
        JOIN pg_class c ON c.oid = relation
        WHERE datname = current_database() AND application_name = 'seawall scan'
    """
    with db.lock_table("part_100"):
        start_scan(node)
        wait_for_scan(db, "relation")

        assert db.sql(locked_tables) == [("part_100",)]

    assert_filter_has_keys(node, range(1, 101))


def test_a_scan_waits_until_a_replicated_commit_is_visible(db, start_node):
    node = start_node(PARTITIONED, "bloom = off")
    writer = db.wire("postgres")
    last_statement = """
        SELECT state, query ~ 'pg_inherits' FROM pg_stat_activity
        WHERE datname = current_database() AND application_name = 'seawall scan'
          AND state_change < now() - interval '200ms'
    """
    with db.server.stall_synchronous_commits():
        writer.send(wire.query("INSERT INTO products VALUES (101)"))
        wait_until(lambda: is_commit_replicated(db), "the commit to reach the node")
        start_scan(node)

        wait_until(lambda: db.sql(last_statement) == [("idle", True)], "the scan to wait")

    assert writer.read_until().error is None
    assert_filter_has_keys(node, range(1, 102))


def is_commit_replicated(db):
    """Whether a commit waits for a synchronous standby, and all flushed WAL has been sent."""
    return db.fetch_value(
        """
        SELECT EXISTS (SELECT FROM pg_stat_activity WHERE wait_event = 'SyncRep')
           AND (SELECT bool_and(sent_lsn >= pg_current_wal_flush_lsn()) FROM pg_stat_replication)
        """
    )


@pytest.mark.parametrize(
    "migration",
    [
        "ALTER TABLE high ALTER price SET NOT NULL",
        "CLUSTER high USING high_pkey",
        "CREATE INDEX CONCURRENTLY ON low (price)",
    ],
)
def test_a_scan_yields_to_a_migration_of_one_partition(db, start_node, migration):
    node = start_node(PARTITIONED, "bloom = off")
    admin = db.wire("postgres")
    with db.lock_table("high"):
        start_scan(node)
        wait_for_scan(db, "relation")

        admin.send(wire.query(migration))

        node.wait_for(lambda: "yielded to a lock request" in node.read_log(), "the scan to yield")
    assert admin.read_until().error is None

    assert_filter_has_keys(node, range(1, 101))
    assert "cannot build" not in node.read_log()


def test_a_scan_that_has_yielded_does_not_delay_readiness(db, seawall):
    db.sql(PARTITIONED)
    scan_blocker = db.connect("postgres")
    scan_blocker.execute(SCAN_LOCK)
    node = seawall(PREFIX, redis=None, ready=False)
    wait_for_scan(db, "advisory")
    with db.lock_table("high"):
        scan_blocker.close()
        wait_for_scan(db, "relation")
        db.wire("postgres").run(LOCK_TIMEOUT, "CREATE INDEX CONCURRENTLY ON low (price)")

        node.wait_until_ready()
        assert node.get_metric("seawall_filter_ready") == 0
        assert "cannot build" not in node.read_log()


def test_a_copy_that_the_node_does_not_read_yields_to_a_migration(db, start_node):
    # 40 MB of keys exceed the socket buffers, and are stored compressed.
    schema = """
        CREATE TABLE products (n int PRIMARY KEY, id text);
        INSERT INTO products SELECT n, repeat('x', 400000) || n FROM generate_series(1, 100) AS n;
        INSERT INTO products VALUES (0, 'present');
    """
    node = start_node(schema, "bloom = off")
    toast_table = db.fetch_value(
        "SELECT reltoastrelid::regclass::text FROM pg_class WHERE relname = 'products'"
    )
    # The COPY reads the TOAST table's index, which REINDEX locks.
    reindexer = db.wire("postgres")
    reindexer.run("BEGIN", f"REINDEX TABLE {toast_table}")
    start_scan(node)
    wait_for_scan(db, "relation")

    with suspend_processes(node.pid):
        reindexer.run("ROLLBACK")
        wait_for_scan(db, "ClientWrite")
        db.wire("postgres").run(LOCK_TIMEOUT, ADD_COLUMN)

    node.wait_for_metric("seawall_filter_ready", 1)
    reply = DifferentialClient(node).assert_same_reply(select_product("'present'", "n"))
    assert reply.rows == [(b"0",)]


def test_the_watchdog_exits_with_its_scan(db, start_node):
    node = start_node(PLAIN, "bloom = off")
    backends = """
        SELECT application_name FROM pg_stat_activity
        WHERE datname = current_database() AND application_name ~ '^seawall scan' ORDER BY 1
    """
    with db.lock_table("products"):
        start_scan(node)
        wait_for_scan(db, "relation")
        assert db.sql(backends) == [("seawall scan",), ("seawall scan watchdog",)]

        node.stop()

        wait_until(lambda: not db.sql(backends), "both backends to exit", timeout=4)


def test_no_scan_runs_without_its_watchdog(db, start_node):
    node = start_node(f"{PLAIN} REVOKE USAGE ON LANGUAGE plpgsql FROM PUBLIC", "bloom = off")
    with db.lock_table("products"):
        start_scan(node)

        node.wait_for(lambda: "permission denied for language" in node.read_log(), "the warning")

    assert node.get_metric("seawall_filter_ready") == 0


@pytest.mark.parametrize("schema", [PLAIN, PARTITIONED], ids=["plain", "partitioned"])
def test_ddl_that_cannot_change_the_keys_needs_no_scan(db, start_node, schema):
    node = start_node(schema)
    db.connect("postgres").execute(SCAN_LOCK)
    admin = node.wire("postgres")
    migrations = [
        f"{ADD_COLUMN} DEFAULT 'red'",
        "ALTER TABLE products RENAME colour TO shade",
        "ALTER TABLE products DROP other_id",
        "ALTER TABLE products ADD CHECK (price > 0)",
        "CREATE INDEX ON products (price)",
        "GRANT SELECT ON products TO PUBLIC",
    ]

    for key, migration in enumerate(migrations, start=101):
        admin.run(f"{migration}; INSERT INTO products (id) VALUES ({key})")

        assert node.get_metric("seawall_filter_ready") == 1, migration
        assert_filter_has_keys(node, [1, *range(101, key + 1)])


SWAP_COLUMNS = """
    ALTER TABLE products RENAME id TO swapped;
    ALTER TABLE products RENAME other_id TO id;
    ALTER TABLE products RENAME swapped TO other_id;
"""
INSERT = "INSERT INTO high VALUES (5000, 6000);"
UNREPLICATED_KEYS = {
    "rewrite keys": (PLAIN, "ALTER TABLE products ALTER id TYPE int USING id + 4999"),
    "swap columns and back": (
        PLAIN,
        f"{SWAP_COLUMNS} INSERT INTO products VALUES (5000, 6000); {SWAP_COLUMNS}",
    ),
    "unlogged and back": (
        PARTITIONED,
        f"ALTER TABLE high SET UNLOGGED; {INSERT} ALTER TABLE high SET LOGGED",
    ),
    "detach and attach": (
        PARTITIONED,
        f"""
        ALTER TABLE products DETACH PARTITION high; {INSERT}
        ALTER TABLE products ATTACH PARTITION high DEFAULT
        """,
    ),
    "unpublish and publish": (
        PARTITIONED,
        f"""
        ALTER PUBLICATION seawall DROP TABLE products; {INSERT}
        ALTER PUBLICATION seawall ADD TABLE products
        """,
    ),
}


@pytest.mark.parametrize("kind", UNREPLICATED_KEYS)
def test_ddl_that_adds_a_key_without_replicating_it_causes_a_scan(start_node, kind):
    schema, migration = UNREPLICATED_KEYS[kind]
    node = start_node(schema)

    node.wire("postgres").run(migration)

    assert_filter_has_keys(node, [5000])


def test_a_filter_of_a_table_that_briefly_had_the_name_is_discarded(db, start_node):
    node = start_node(f"{PLAIN} CREATE TABLE other (id int)", "bloom = off")
    swap_tables = """
        ALTER TABLE products RENAME TO swapped;
        ALTER TABLE other RENAME TO products;
        ALTER TABLE swapped RENAME TO other;
    """
    with db.connect("postgres") as lock_holder:
        lock_holder.execute(SCAN_LOCK)
        start_scan(node)
        wait_for_scan(db, "advisory")
        db.sql(swap_tables)
    node.wait_for_metric("seawall_filter_ready", 1)

    node.wire("postgres").run(swap_tables)

    assert_filter_has_keys(node, range(1, 101))


OWNER_CODE = """
    CREATE FUNCTION owner_code(int) RETURNS int IMMUTABLE LANGUAGE plpgsql AS $$ BEGIN
        IF current_setting('application_name') = 'seawall scan' THEN
            RAISE 'the scan ran owner_code';
        END IF;
        RETURN $1;
    END $$;
"""


def test_a_scan_runs_no_code_of_the_table_owner(start_node):
    node = start_node(
        f"""
        {OWNER_CODE}
        CREATE DOMAIN product_id AS int CHECK (VALUE >= owner_code(0));
        CREATE TABLE products (id product_id, other_id int, price int CHECK (price > owner_code(0)))
            PARTITION BY RANGE ((other_id + owner_code(0)));
        CREATE TABLE low PARTITION OF products (PRIMARY KEY (id)) DEFAULT;
        CREATE INDEX ON low ((price + owner_code(0))) WHERE price > owner_code(0);
        CREATE STATISTICS price_statistics ON (price + owner_code(1)) FROM low;
        ALTER TABLE products REPLICA IDENTITY FULL;
        {ROWS}
        """
    )

    assert "cannot build" not in node.read_log()
    assert list_filter_sizes(node) == [100]


RENAME = "ALTER TABLE products RENAME TO renamed;"
REPLACEMENTS = {
    "row-level security": (
        """
        ALTER TABLE products ENABLE ROW LEVEL SECURITY;
        CREATE POLICY some_rows ON products USING (id > owner_code(50))
        """,
        "row-level security policy",
    ),
    "view": (
        f"{RENAME} CREATE VIEW products AS SELECT owner_code(id) AS id FROM renamed",
        "cannot copy from view",
    ),
    "foreign table": (
        f"""
        {RENAME} CREATE FOREIGN DATA WRAPPER wrapper;
        CREATE SERVER remote FOREIGN DATA WRAPPER wrapper;
        CREATE FOREIGN TABLE products (id int) SERVER remote
        """,
        "cannot copy from foreign table",
    ),
    "generated column": (
        f"""
        {RENAME} CREATE TABLE products (id int GENERATED ALWAYS AS (owner_code(1)) STORED)
        """,
        "is a generated column",
    ),
}


@pytest.mark.parametrize("kind", REPLACEMENTS)
def test_a_table_that_is_replaced_during_the_scan_runs_no_code(db, start_node, kind):
    migration, expected_error = REPLACEMENTS[kind]
    node = start_node(OWNER_CODE + PLAIN, "bloom = off")

    with block_scan_until_commit(db, node, f"{migration}; GRANT SELECT ON products TO seawall"):
        node.wait_for(lambda: "cannot build" in node.read_log(), "the warning")

    assert expected_error in node.read_log()
    assert node.get_metric("seawall_filter_ready") == 0
