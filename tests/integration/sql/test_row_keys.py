"""Kinds of key and of prefix. The change stream and a statement must encode a row key alike."""

import struct
import uuid

import pytest

from harness import SHORT_LAG_OPTIONS, DifferentialClient
from harness.wire import BINARY, SYNC, bind, execute, extended, parse
from sample_schema import rename_product, select_product

UUID = "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"


@pytest.fixture
def start_on_table(db, seawall):
    """Creates `things` with `columns` and a `note`. Returns a DifferentialClient for it."""

    def start_node(columns, key, *policy, extra_sql=""):
        db.sql(f"CREATE TABLE things ({columns}, note text DEFAULT 'old'); {extra_sql}")
        lines = ["[prefix thing]", "table = things", f"key = {key}", *policy]
        return DifferentialClient(seawall("\n".join(lines), **SHORT_LAG_OPTIONS), table="things")

    return start_node


def build_binary_read(value, oid):
    statement = parse("SELECT * FROM things WHERE id = $1", types=[oid])
    return [statement, bind([value], formats=[BINARY]), execute(), SYNC]


def build_reads(*conditions):
    return [[f"SELECT * FROM things WHERE {condition}"] for condition in conditions]


def assert_reads_track_writes(diff_client, values, reads, is_cached=True):
    """Each read is cached and current while the row is absent, added, changed and removed."""
    for write, rows in [
        (f"INSERT INTO things VALUES ({values})", 1),
        ("UPDATE things SET note = 'new'", 1),
        ("DELETE FROM things", 0),
    ]:
        for read in reads:
            (diff_client.assert_cache_hit if is_cached else diff_client.assert_same_reply)(*read)
        diff_client.proxied.run(write)
        for read in reads:
            assert len(diff_client.assert_same_reply(*read).rows) == rows, read


KEY_REPRESENTATIONS = {
    "bigint": (
        "42",
        build_reads("id = 42", "id = 042", "id = '042'", "id = ' +42 '", "id IN (42, 7)")
        + build_reads("id = ANY ('{7, \"42\"}')")
        + [
            build_binary_read(struct.pack(code, 42), oid)
            for code, oid in [("!h", 21), ("!i", 23), ("!q", 20)]
        ],
    ),
    "smallint": (
        "-42",
        build_reads("id = -42", "id = '-042'") + [build_binary_read(struct.pack("!h", -42), 21)],
    ),
    "int": ("0", build_reads("id = 0", "id = '-0'", "id = 000")),
    "uuid": (
        f"'{UUID}'",
        build_reads(*(f"id = '{text}'" for text in [UUID, UUID.upper(), UUID.replace("-", "")]))
        + build_reads(f"id = '{{{UUID}}}'::uuid")
        + [build_binary_read(uuid.UUID(UUID).bytes, 2950)],
    ),
    "text": (
        "'it''s é:*'",
        build_reads("id = 'it''s é:*'", "id = $$it's é:*$$")
        + [
            build_binary_read("it's é:*".encode(), 25),
            build_binary_read("it's é:*".encode(), 1043),
        ],
    ),
    "varchar(10)": ("''", build_reads("id = ''") + [build_binary_read(b"", 25)]),
}


@pytest.mark.parametrize("type", KEY_REPRESENTATIONS)
def test_every_representation_of_a_key_is_invalidated_by_writes(start_on_table, type):
    assert_reads_track_writes(
        start_on_table(f"id {type} PRIMARY KEY", "id"), *KEY_REPRESENTATIONS[type]
    )


@pytest.mark.parametrize(
    "type, value, conditions",
    [
        ("int", "42", ["id = 42.0", "id = 4.2e1", "id = 41.6::int", "id = 40 + 2", "id = - -42"]),
        (
            "int",
            "42",
            ["id::text = '42'", "id = '4'\n'2'", "id = E'\\x34\\062'", "id = U&'\\00342'"],
        ),
        ("text", "'ab'", ["id = 'abc'::varchar(2)", "id = 'ab  '::char(4)", "id = 'ab '::bpchar"]),
        ("text", "'a'", ["id = 'abc'::char", "id = 'abc'::\"char\"", "id = N'a '"]),
        ("varchar(5)", "'ab '", ["id = 'ab'::bpchar"]),
        ("text", "'42'", ["id = 042::text", "id = '042'::int::text"]),
        ("text", "'Ab'", ["id = 'aB' COLLATE blind"]),
        ("text COLLATE blind", "'Ab'", ["id = 'aB'"]),
        ("citext", "'Ab'", ["id = 'aB'"]),
        ("char(4)", "'ab'", ["id = 'ab'", "id = 'ab '"]),
        ("numeric", "42.0", ["id = 42", "id = 42.00"]),
    ],
)
def test_an_ambiguous_key_is_never_stale(db, start_on_table, type, value, conditions):
    db.sql("CREATE EXTENSION citext")
    db.sql(
        "CREATE COLLATION blind (provider = icu, locale = 'und-u-ks-level2', deterministic = false)"
    )
    diff_client = start_on_table(f"id {type} PRIMARY KEY", "id")

    assert_reads_track_writes(diff_client, value, build_reads(*conditions) * 2, is_cached=False)


def test_a_text_key_in_another_client_encoding_is_invalidated_by_writes(start_on_table):
    node = start_on_table("id text PRIMARY KEY", "id").node
    diff_client = DifferentialClient(node, table="things", client_encoding="LATIN1")
    read = [*extended("SELECT * FROM things WHERE id = $1", "é".encode("latin-1")), SYNC]

    assert_reads_track_writes(diff_client, "chr(233)", [read] * 2, is_cached=False)


def test_a_long_text_key_stored_out_of_line_is_invalidated_by_writes(start_on_table):
    diff_client = start_on_table(
        "id text PRIMARY KEY", "id", extra_sql="ALTER TABLE things ALTER id SET STORAGE EXTERNAL"
    )
    key = f"'{'k' * 2500}'"

    assert_reads_track_writes(diff_client, key, build_reads(f"id = {key}") * 2, is_cached=False)


def test_a_composite_key_is_invalidated_by_writes(start_on_table):
    diff_client = start_on_table("shop int, sku text, PRIMARY KEY (sku, shop)", "shop, sku")
    reads = build_reads(
        "shop = 3 AND sku = 'a:b'",
        "sku = 'a:b' AND shop = '3'",
        "(shop, sku) = (3, 'a:b')",
        "(things.sku, note IS NULL, shop) = ('a:b', false, 3) AND (shop, sku) = (3, 'a:b')",
        "(sku, shop) IN (('c', 4), ('a:b', 3))",
        f"(shop, sku) IN ({', '.join(str((shop, 'a:b')) for shop in range(40))})",
        "(shop, shop) IN ((4, 4), (3, 3)) AND (sku, shop) IN (('a:b', 3), ('c', 4))",
        "shop IN (3, 4) AND sku IN ('a:b', 'c')",
    )

    assert_reads_track_writes(diff_client, "3, 'a:b'", reads)
    diff_client.assert_relayed("SELECT * FROM things WHERE shop = 3")


def test_the_parts_of_a_composite_key_are_delimited(start_on_table):
    diff_client = start_on_table("a text, b text, PRIMARY KEY (a, b)", "a, b")
    diff_client.proxied.run(
        "INSERT INTO things VALUES ('x:y', 'z', 'first'), ('x', 'y:z', 'second')"
    )

    for read in build_reads("a = 'x:y' AND b = 'z'", "a = 'x' AND b = 'y:z'"):
        assert len(diff_client.assert_cache_hit(*read).rows) == 1


@pytest.mark.parametrize("identity", ["DEFAULT", "FULL"])
def test_a_row_that_moves_between_non_unique_keys_invalidates_both(start_on_table, identity):
    extra_sql = f"""
        ALTER TABLE things REPLICA IDENTITY {identity};
        INSERT INTO things VALUES (1, 10), (2, 10), (3, 20), (4, NULL)
    """
    diff_client = start_on_table("id int PRIMARY KEY, owner int", "owner", extra_sql=extra_sql)
    reads = [f"SELECT * FROM things WHERE owner = {owner} ORDER BY id" for owner in (10, 20, 30)]

    for write in [
        "UPDATE things SET owner = 20 WHERE id = 1",
        "UPDATE things SET owner = 30 WHERE id = 4",
        "UPDATE things SET owner = NULL WHERE id = 3",
        "DELETE FROM things WHERE id = 2",
    ]:
        diff_client.assert_cache_hit(*reads)
        diff_client.proxied.run(write)
        diff_client.assert_same_reply(*reads)


def test_an_unchanged_key_that_arrives_as_a_placeholder_invalidates_its_entry(start_on_table):
    key = f"'{'k' * 2500}'"
    extra_sql = f"""
        ALTER TABLE things ALTER slug SET STORAGE EXTERNAL;
        INSERT INTO things VALUES (1, {key})
    """
    diff_client = start_on_table("id int PRIMARY KEY, slug text", "slug", extra_sql=extra_sql)
    read = f"SELECT note FROM things WHERE slug = {key}"
    diff_client.assert_same_reply(read, read)

    diff_client.proxied.run("UPDATE things SET note = 'new'")

    assert diff_client.assert_same_reply(read).rows == [(b"new",)]


def test_a_generated_key_which_is_not_replicated_is_never_stale(start_on_table):
    diff_client = start_on_table(
        "n int PRIMARY KEY, id int GENERATED ALWAYS AS (n * 2) STORED", "id"
    )

    assert_reads_track_writes(diff_client, "21", build_reads("id = 42") * 2, is_cached=False)


def test_two_prefixes_on_one_table_are_both_invalidated(start_on_table):
    by_email = "[prefix by_email]", "table = things", "key = email"
    diff_client = start_on_table("id int PRIMARY KEY, email text UNIQUE", "id", *by_email)

    assert_reads_track_writes(diff_client, "1, 'a@b'", build_reads("id = 1", "email = 'a@b'"))
    assert diff_client.node.get_metric("seawall_answers_total", prefix="by_email") > 0


def test_a_partitioned_table_is_invalidated_by_writes_to_every_partition(db, seawall):
    db.sql(
        """
        CREATE TABLE things (id int PRIMARY KEY, note text) PARTITION BY RANGE (id);
        CREATE TABLE low PARTITION OF things FOR VALUES FROM (0) TO (100);
        CREATE TABLE high (note text, id int PRIMARY KEY);
        ALTER TABLE things ATTACH PARTITION high DEFAULT;
        """
    )
    diff_client = DifferentialClient(
        seawall("[prefix thing]\ntable = things\nkey = id", **SHORT_LAG_OPTIONS), table="things"
    )
    reads = [f"SELECT * FROM things WHERE id = {key}" for key in (1, 200)]

    for write in [
        "INSERT INTO things VALUES (1, 'a')",
        "UPDATE low SET note = 'b'",
        "UPDATE things SET id = 200",
        "UPDATE high SET note = 'c'",
        "TRUNCATE high",
        "INSERT INTO high VALUES ('d', 200)",
    ]:
        diff_client.assert_cache_hit(*reads)
        diff_client.proxied.run(write)
        diff_client.assert_same_reply(*reads)


@pytest.mark.parametrize(
    "read, write",
    [
        (
            "SELECT c.name FROM products p JOIN categories c ON c.id = category WHERE p.id = 42",
            "UPDATE categories SET name = 'changed'",
        ),
        (
            "SELECT b.name FROM products a JOIN products b ON b.id = a.id + 1 WHERE a.id = 42",
            rename_product(43),
        ),
        (select_product(42, "(SELECT max(name) FROM products)"), rename_product(7, "zebra")),
        ("SELECT name FROM products WHERE id IN (1, 2, 5000) ORDER BY id", rename_product(2)),
        (
            "SELECT name FROM products WHERE id IN (5000, 5001)",
            "INSERT INTO products VALUES (5001)",
        ),
    ],
    ids=["join", "self-join", "subquery", "list", "absent list"],
)
def test_a_read_depends_on_everything_that_it_uses(sample_node, read, write):
    DifferentialClient(sample_node()).assert_write_visible(write, read)


def test_a_prefix_without_a_key_caches_the_other_reads_of_its_table(sample_node):
    diff_client = DifferentialClient(sample_node("[prefix listing]", "table = products"))
    listing = "SELECT category, sum(price) FROM products GROUP BY 1 ORDER BY 1"

    diff_client.assert_write_visible("UPDATE products SET price = 0 WHERE id = 7", listing)
    diff_client.assert_cache_hit(select_product())
    assert diff_client.node.count_answers("load", prefix="product") > 0
