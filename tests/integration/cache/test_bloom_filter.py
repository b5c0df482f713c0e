"""The Bloom filter never hides a row, and rebuilds itself when it stops being useful."""

import itertools

import pytest

from harness import DifferentialClient, wait_until, wire
from sample_schema import select_product

pytestmark = pytest.mark.concurrency

PIPELINE_SIZE = 200


def find_keys(client, keys, column="id"):
    """Returns the `keys` that exist, with one query each. Each `column` has its own entries."""
    keys, rows = iter(keys), []
    while batch := list(itertools.islice(keys, PIPELINE_SIZE)):
        rows += client.exchange(*(wire.query(select_product(key, column)) for key in batch)).rows
    return [int(key) for (key,) in rows]


def wait_until_filtered(db, client, keys):
    """Waits until 40 absent keys that were never read before cause at most 4 loads."""
    keys = iter(keys)

    def is_filtering():
        batch = list(itertools.islice(keys, 40))
        assert batch, "every key was tried, and they still reach the database"
        before = db.count_selects("products")
        assert find_keys(client, batch) == []
        return db.count_selects("products") - before <= 4

    wait_until(is_filtering)


def build_insert(keys):
    return f"INSERT INTO products SELECT generate_series({keys[0]}, {keys[-1]})"


def test_keys_inserted_during_builds_are_found(db, sample_node):
    db.sql(build_insert(range(100_000, 150_000)))
    node = sample_node("bloom_rebuild = 100ms", workers=2)
    writer, reader = node.wire(), node.wire()
    keys = itertools.count(1000)
    scans = """
        SELECT coalesce(sum(calls), 0) FROM pg_stat_statements JOIN pg_database ON oid = dbid
        WHERE datname = %s AND query ~* '^\\s*copy.*products'
    """

    while db.server.sql(scans, (db.dbname,))[0][0] < 6:
        for key in itertools.islice(keys, 10):
            assert find_keys(reader, [key]) == []
            writer.run(build_insert([key]))
            assert find_keys(reader, [key]) == [key]

    inserted = range(1000, next(keys))
    assert node.count_answers("bloom") > 0
    assert find_keys(reader, inserted, "id + 0") == list(inserted)


def test_a_key_whose_insert_stays_uncommitted_through_a_build_is_found(db, sample_node):
    db.sql(build_insert(range(100_000, 120_000)))
    node = sample_node("bloom_rebuild = 100ms")
    client, writer = node.wire(), node.wire()
    writer.run("BEGIN", build_insert([5000]))
    client.run("DELETE FROM products WHERE id >= 100000")
    wait_until_filtered(db, client, range(100_000, 120_000))

    writer.run("COMMIT")

    assert find_keys(client, [5000]) == [5000]


def test_a_table_that_outgrows_its_filter_gets_a_larger_one(db, sample_node):
    client = sample_node(redis=None).wire()
    wait_until_filtered(db, client, itertools.count(1_000_000))
    keys = range(1000, 101_000)

    client.run(build_insert(keys))

    assert find_keys(client, keys[::100]) == list(keys[::100])
    wait_until_filtered(db, client, itertools.count(2_000_000))
    assert find_keys(client, keys[1::100]) == list(keys[1::100])


@pytest.mark.parametrize(
    "policy, removal, deleted",
    [
        ("bloom_rebuild = never", "DELETE FROM products WHERE id >= 1000", range(1000, 41_000)),
        ("bloom_rebuild = never", "TRUNCATE products", range(1000, 41_000)),
        ("bloom_rebuild = 200ms", "DELETE FROM products WHERE id >= 37000", range(37_000, 41_000)),
    ],
    ids=["many deletes", "truncate", "interval"],
)
def test_a_rebuild_removes_deleted_keys(db, sample_node, policy, removal, deleted):
    db.sql(build_insert(range(1000, 41_000)))
    client = sample_node(policy, redis=None).wire()

    client.run(removal)

    wait_until_filtered(db, client, deleted)
    client.run(build_insert([deleted[0]]))
    assert find_keys(client, [deleted[0]]) == [deleted[0]]


def test_a_key_inserted_while_the_change_stream_is_down_is_found(db, sample_node):
    node = sample_node()
    diff_client = DifferentialClient(node)
    wait_until_filtered(db, diff_client.proxied, itertools.count(1_000_000))

    db.terminate_internal_backends()
    diff_client.direct.run(build_insert([5000]))

    diff_client.wait_until_same_reply(select_product(5000, "id"))
    wait_until_filtered(db, diff_client.proxied, itertools.count(2_000_000))
    reply = diff_client.assert_cache_hit(select_product(5000, "id, name"))
    assert reply.rows == [(b"5000", b"new")]


def test_rows_that_a_policy_hid_from_the_scan_are_found_once_it_is_disabled(db, sample_node):
    db.sql("ALTER TABLE products ENABLE ROW LEVEL SECURITY")
    db.sql("CREATE POLICY few ON products USING (id < 10)")
    diff_client = DifferentialClient(sample_node())
    diff_client.assert_same_reply(select_product())

    db.sql("ALTER TABLE products DISABLE ROW LEVEL SECURITY")

    wait_until_filtered(db, diff_client.proxied, itertools.count(1_000_000))
    assert find_keys(diff_client.proxied, range(1, 101)) == list(range(1, 101))


@pytest.mark.parametrize("encoding", ["UTF8", "LATIN1"])
def test_keys_that_copy_escapes_are_found(db, seawall, encoding):
    db.close_clients()
    db.server.sql(f"DROP DATABASE {db.dbname} WITH (FORCE)")
    db.server.sql(f"CREATE DATABASE {db.dbname} TEMPLATE template0 ENCODING {encoding} LOCALE 'C'")
    keys = ["tab\t", "line\n", "back\\slash", "\\N", "\\.", "", "ö", '"a,b"', "\b\f\r\v\1"]
    db.sql("CREATE TABLE products (id text PRIMARY KEY); GRANT SELECT ON products TO app")
    db.sql("INSERT INTO products SELECT unnest(%s::text[])", (keys,))
    node = seawall("[prefix product]\ntable = products\nkey = id")
    node.wait_for_metric("seawall_filter_ready", 1, prefix="product")
    diff_client = DifferentialClient(node, client_encoding=encoding)

    for key in ["absent", "absent too", *keys]:
        messages = wire.extended(select_product("$1"), key.encode(encoding))
        reply = diff_client.assert_same_reply(*messages, wire.SYNC)
        assert len(reply.rows) == (key in keys)


def test_composite_keys_of_inheritance_children_are_found(db, seawall):
    token = "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"
    keys = [("-1", token, "a:b"), ("2", token, "ö\t\\"), ("3", token, "")]
    child = '"Other schema"."Child table"'
    db.sql(
        f"""
        CREATE TABLE products (n int2, token uuid, name text, PRIMARY KEY (n, token, name));
        CREATE SCHEMA "Other schema";
        CREATE TABLE {child} (name text, token uuid, n int2, PRIMARY KEY (n, token, name));
        ALTER TABLE {child} INHERIT products;
        """
    )
    for table, key in zip(["products", child, child], keys):
        db.sql(f"INSERT INTO {table} (n, token, name) VALUES (%s, %s, %s)", key)
    node = seawall("[prefix product]\ntable = products\nkey = n, token, name")
    diff_client = DifferentialClient(node)
    query = "SELECT n FROM products WHERE n = $1 AND token = $2 AND name = $3"

    for key in [*((str(n), token, "absent") for n in range(4)), *keys]:
        reply = diff_client.assert_same_reply(*wire.extended(query, *key), wire.SYNC)
        assert len(reply.rows) == (key in keys)
    assert node.count_answers("bloom") > 0


def test_a_missing_grant_gives_no_filter_until_setup_runs(db, sample_node):
    node = sample_node()
    db.sql("REVOKE SELECT ON products FROM app")

    # The event trigger would grant it again.
    db.sql("DROP SCHEMA seawall CASCADE; REVOKE SELECT (id) ON products FROM seawall")

    expected_warning = "may not read the key columns of public.products; run seawall setup"
    node.wait_for(lambda: expected_warning in node.read_log(), "the warning")
    assert node.get_metric("seawall_filter_ready", prefix="product") == 0
    node.setup()
    node.wait_for_metric("seawall_filter_ready", 1, prefix="product")


def count_statements(db, pattern):
    calls = """
        SELECT coalesce(sum(calls), 0) FROM pg_stat_statements JOIN pg_database ON oid = dbid
        WHERE datname = %s AND query ~ %s
    """
    return db.server.sql(calls, (db.dbname, pattern))[0][0]


@pytest.mark.parametrize("estimate, expected_pass_count", [(20_000, 1), (0, 2), (1_000_000, 2)])
def test_a_wrong_row_estimate_causes_a_second_pass(db, seawall, estimate, expected_pass_count):
    db.sql("CREATE TABLE products (id int PRIMARY KEY) WITH (autovacuum_enabled = off)")
    with db.connect("postgres") as connection:
        connection.execute("SET track_counts = off")
        connection.execute(build_insert(range(20_000)))
    db.sql("UPDATE pg_class SET reltuples = %s WHERE relname = 'products'", (estimate,))

    node = seawall("[prefix product]\ntable = products\nkey = id")

    assert count_statements(db, "^COPY public.products") == expected_pass_count
    assert node.get_metric("seawall_filter_fill_ratio") == pytest.approx(0.5, abs=0.01)


def test_small_tables_share_a_scan_connection(db, seawall):
    tables = [f"table_{index}" for index in range(40)]
    db.sql("".join(f"CREATE TABLE {table} (id int PRIMARY KEY);" for table in tables))

    node = seawall("".join(f"[prefix {table}]\ntable = {table}\nkey = id\n" for table in tables))

    assert node.get_metric("seawall_filter_ready") == len(tables)
    assert 1 <= count_statements(db, "pg_advisory_lock") <= len(tables) / 4
