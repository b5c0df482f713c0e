"""DDL makes a node read only the tables that it changed, and other tables keep their entries."""

from harness import LONG_TIMEOUT_OPTIONS, SHORT_LAG_OPTIONS, DifferentialClient

TABLE_COUNT = 100
PARTITION_COUNT = 300
CATALOG_QUERY_TOTALS = """
    SELECT coalesce(sum(calls), 0)::int, coalesce(sum(shared_blks_hit + shared_blks_read), 0)::int
    FROM pg_stat_statements JOIN pg_database d ON d.oid = dbid
    WHERE datname = %s AND userid = 'seawall'::regrole AND query LIKE '%%write_side_effects%%'
"""


def get_catalog_query_totals(db):
    """Returns the number of runs of the catalog query, and of the blocks that they accessed."""
    return db.server.sql(CATALOG_QUERY_TOTALS, (db.dbname,))[0]


def build_prefix(table, *options):
    return "\n".join([f"[prefix {table}]", f"table = {table}", "key = id", *options, ""])


def create_partitioned_table(db):
    db.sql("CREATE TABLE events (id int PRIMARY KEY, name text) PARTITION BY LIST (id)")
    db.sql(
        ";".join(
            f"CREATE TABLE events_{number} PARTITION OF events FOR VALUES IN ({number})"
            for number in range(PARTITION_COUNT)
        )
    )
    db.sql("INSERT INTO events VALUES (1, 'event')")


def test_ddl_rereads_one_table_and_costs_the_others_no_load(db, seawall):
    create_partitioned_table(db)
    tables = [f"items_{number}" for number in range(TABLE_COUNT)]
    db.sql("CREATE TYPE size AS ENUM ('small')")
    db.sql(";".join(f"CREATE TABLE {table} (id int PRIMARY KEY, name text)" for table in tables))
    db.sql("ALTER TABLE items_1 ADD size size; INSERT INTO items_1 VALUES (1, 'item', 'small')")
    sections = "".join(build_prefix(table, "bloom = off") for table in [*tables, "events"])
    node = seawall(sections, **LONG_TIMEOUT_OPTIONS)
    diff_client = DifferentialClient(node)
    admin = node.wire("postgres")
    changed_read = "SELECT * FROM items_0 WHERE id = 1"
    other_reads = [
        "SELECT * FROM items_1 WHERE id = 1 AND size = 'small'::size",
        "SELECT * FROM events WHERE id = 1",
    ]
    diff_client.assert_cache_hit(changed_read, *other_reads)
    run_count, block_count = get_catalog_query_totals(db)
    full_read_block_count = block_count / run_count

    for ddl in [
        "CREATE TABLE unrelated (id serial PRIMARY KEY)",
        "CREATE VIEW unrelated_view AS TABLE unrelated",
        "ALTER TABLE items_0 ADD colour text",
        "CREATE SCHEMA archive; CREATE TABLE archive.items_2 (id int)",
        "DROP TABLE items_3",
    ]:
        admin.run(ddl)
        diff_client.assert_cache_hit(changed_read)

        assert diff_client.is_hit(*other_reads), ddl
        new_run_count, new_block_count = get_catalog_query_totals(db)
        assert new_run_count == run_count + 1, ddl
        assert new_block_count - block_count < full_read_block_count / 2, ddl
        run_count, block_count = new_run_count, new_block_count

    diff_client.assert_write_visible("UPDATE events SET name = 'changed'", *other_reads)
    assert get_catalog_query_totals(db)[0] == run_count


def test_ddl_is_seen_on_tables_that_earlier_catalogs_retained(db, seawall):
    odd_name = r'"odd ""na\me"" {}"'
    db.sql(
        f"""
        CREATE TYPE size AS ENUM ('small');
        CREATE TABLE sizes (id int PRIMARY KEY, size size);
        CREATE TABLE {odd_name} (id int PRIMARY KEY);
        INSERT INTO sizes VALUES (1, 'small');
        CREATE SCHEMA app;
        """
    )
    sections = build_prefix("sizes") + f"[prefix odd]\ntable = {odd_name}\nkey = id\n"
    diff_client = DifferentialClient(seawall(sections, **SHORT_LAG_OPTIONS))
    reads = [f"SELECT * FROM {table} WHERE id = 1" for table in ("sizes", odd_name)]

    for ddl in [
        f"ALTER TABLE {odd_name} ADD colour text",
        "ALTER TYPE size RENAME VALUE 'small' TO 'S'",
        f"CREATE TABLE app.{odd_name} AS SELECT 1 AS id",
        "ALTER TABLE sizes ADD colour text",
        f"DROP TABLE app.{odd_name}",
    ]:
        diff_client.assert_cache_hit(reads[0])
        old_reply = diff_client.assert_same_reply(*reads, *reads)

        db.sql(ddl)

        assert diff_client.wait_until_same_reply(*reads, *reads) != old_reply, ddl
    diff_client.assert_cache_hit(*reads)


def test_readiness_does_not_wait_for_the_filter_of_a_table_with_many_partitions(db, seawall):
    create_partitioned_table(db)
    node = seawall(build_prefix("events"), ready=False, startup_timeout="10m")
    node.stop()

    # A scan waits for this advisory lock before it starts.
    db.sql("SELECT pg_advisory_lock(hashtextextended('seawall filter scan', 0))")
    log_start = len(node.read_log())
    node.start()

    node.wait_until_ready()
    assert "Bloom filter" not in node.read_log()[log_start:]
    db.sql("SELECT pg_advisory_unlock_all()")
    node.wait_for(lambda: "built a Bloom filter" in node.read_log()[log_start:], "the filter")
