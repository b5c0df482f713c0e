"""Names mean in a cached statement what they mean to the server, in every supported version."""

import pytest

import sample_schema
from harness import DifferentialClient

SCHEMA = (
    sample_schema.SCHEMA
    + """
    CREATE EXTENSION citext;
    CREATE COLLATION custom FROM "C";
    CREATE TYPE "merge_action" AS ENUM ('a');
    CREATE TABLE members (
        id int PRIMARY KEY, email citext, "system_user" text, json_value int, kind "merge_action");
    INSERT INTO members VALUES (1, 'a', 'x', 1, 'a'), (2, 'B', 'y', 2, 'a'), (3, 'c', 'z', 3, 'a');
    CREATE TABLE "system_user" (id int PRIMARY KEY);
    INSERT INTO "system_user" VALUES (7);

    CREATE SCHEMA shadow;
    CREATE EXTENSION hstore SCHEMA shadow;
    CREATE DOMAIN shadow.upper AS text;
    CREATE FUNCTION shadow.negate_equality(int, numeric) RETURNS bool LANGUAGE sql
        AS 'SELECT $1::numeric <> $2';
    CREATE OPERATOR shadow.= (LEFTARG = int, RIGHTARG = numeric, FUNCTION = shadow.negate_equality);
    CREATE OPERATOR shadow.< (LEFTARG = int, RIGHTARG = numeric, FUNCTION = shadow.negate_equality);
    """
)
PREFIXES = (
    sample_schema.build_prefix()
    + """
[prefix member]
table = members
key = id
[prefix category]
table = categories
[prefix keyword]
table = system_user
"""
)


def assert_never_cached(node, sql, reason, **startup):
    """The replies equal PostgreSQL's, errors included, and no load is attempted."""
    client = DifferentialClient(node, **startup)
    before = node.get_metric("seawall_relayed_total", reason=reason)
    for _ in range(3):
        client.assert_same_reply(sql)
    assert node.get_metric("seawall_relayed_total", reason=reason) - before == 3


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT id, system_user FROM products WHERE id = 1",
        "SELECT id, SYSTEM_USER FROM members WHERE id = 1",
        "SELECT id FROM members WHERE id = 1 AND system_user = 'x'",
        "SELECT id, id AS system_user FROM products WHERE id IN (1, 2) ORDER BY system_user, -id",
        'SELECT system_user FROM products "system_user" WHERE id = 1',
        "SELECT * FROM system_user",
        "SELECT 'a'::merge_action FROM members WHERE id = 1",
        "SELECT json_object('{a,b}') FROM products WHERE id = 1",
        "SELECT json_array(id), json_scalar(name) FROM products WHERE id = 1",
        "SELECT merge_action() FROM products WHERE id = 1",
        "SELECT name IS JSON FROM products WHERE id = 1",
        "SELECT 1_000 FROM products WHERE id = 1",
        "SELECT 0x10 FROM products WHERE id = 1",
        "SELECT id FROM products WHERE id = 0b11",
    ],
)
def test_newer_syntax_is_relayed(shared_node, sql):
    assert_never_cached(shared_node, sql, "not_understood")


@pytest.mark.parametrize("key", ["1_0", "0x10", "0o7"])
def test_a_key_in_newer_integer_syntax_is_relayed(shared_node, key):
    assert_never_cached(shared_node, sample_schema.select_product(f"'{key}'"), "key")


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT undefined FROM products WHERE id = 1",
        "SELECT s.pg_typeof FROM products, (SELECT 1) s WHERE id = 1",
        "SELECT s.pg_column_size FROM products, (SELECT 1) s WHERE id = 1",
        "SELECT (SELECT xmin FROM categories LIMIT 1) FROM categories, (SELECT 1 AS xmin) s",
        "SELECT s.* FROM products, (SELECT price) s WHERE id = 1",
    ],
)
def test_a_name_that_is_no_column_is_relayed(shared_node, sql):
    assert_never_cached(shared_node, sql, "column")


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT email FROM members WHERE id IN (1, 2, 3) ORDER BY 1 USING <",
        "SELECT * FROM members WHERE id IN (1, 2, 3) ORDER BY 2 USING >",
        "SELECT email AS e FROM members WHERE id IN (1, 2, 3) ORDER BY e USING <",
        "SELECT * FROM members m (id, e) WHERE id IN (1, 2, 3) AND e = 'b'",
        "SELECT m.id FROM members m JOIN (VALUES ('b')) v (email) USING (email) WHERE m.id = 2",
    ],
)
def test_an_operator_on_an_extension_type_is_relayed(shared_node, sql):
    assert_never_cached(shared_node, sql, "column")


@pytest.mark.parametrize(
    "expression",
    [
        "CASE id WHEN 1.0 THEN 1 END",
        "nullif(id, 1.0)",
        "upper('a')",
        "'{}' ? name",
        "id IS DISTINCT FROM 1.0",
        "id IN (SELECT 1.0)",
        "id < ALL (SELECT 1.0)",
        "(id, id) < (1.0, 1.0)",
        "id NOT BETWEEN 2.0 AND 9",
        "(SELECT count(*) FROM categories JOIN (SELECT 1.0 AS id) s USING (id))",
    ],
)
def test_an_implicit_lookup_of_a_shadowed_name_is_relayed(shared_node, expression):
    sql = f"SELECT {expression} FROM categories ORDER BY id"
    DifferentialClient(shared_node, table="categories").assert_cache_hit(sql)

    assert_never_cached(shared_node, sql, "unsteady", options="-c search_path=public,shadow")


def test_a_new_type_that_shadows_a_function_is_noticed(db, sample_node):
    client = DifferentialClient(sample_node())
    sql = sample_schema.select_product(1, "upper('a')")
    client.assert_cache_hit(sql)

    db.sql("CREATE DOMAIN upper AS text")

    reply = client.wait_until_same_reply(sql)
    assert reply.rows == client.direct.query(sample_schema.select_product(1, "'a'")).rows


def test_a_user_defined_collation_is_relayed(shared_node):
    sql = "SELECT name FROM categories ORDER BY name COLLATE public.custom"

    assert_never_cached(shared_node, sql, "unsteady")


@pytest.mark.parametrize(
    "table, sql",
    [
        ("members", 'SELECT "system_user", m.system_user, json_value FROM members m WHERE id = 1'),
        ("members", "SELECT 'a'::\"merge_action\" AS system_user FROM members WHERE id = 1"),
        ("members", "SELECT email FROM members WHERE id IN (1, 2, 3) ORDER BY 1"),
        ("products", "SELECT name FROM products WHERE id IN (1, 2) ORDER BY 1 USING >"),
        ("products", 'SELECT name COLLATE "C" FROM products WHERE id = 1'),
        ("products", "SELECT p FROM products p WHERE p.id = 1"),
        ("products", "SELECT id % 2 AS odd FROM products WHERE id = 1 GROUP BY odd ORDER BY odd"),
        ("products", "SELECT s.upper FROM products, LATERAL (SELECT upper(name)) s WHERE id = 1"),
        (
            "products",
            "SELECT p.id, c.data FROM products p LEFT JOIN LATERAL (SELECT json_agg(c.name) AS data"
            " FROM categories c WHERE c.id = p.category) c ON true WHERE p.id = 1",
        ),
        (
            "products",
            "WITH categories AS (SELECT max(id) FROM categories)"
            " SELECT * FROM products, categories WHERE id = 1",
        ),
        (
            "products",
            "WITH RECURSIVE r (n) AS (VALUES (1) UNION SELECT n + 1 FROM r WHERE n < 3)"
            " SELECT n, name FROM products, r WHERE id = 1 ORDER BY n",
        ),
    ],
)
def test_names_that_resolve_are_cached(shared_node, table, sql):
    DifferentialClient(shared_node, table=table).assert_cache_hit(sql)


def test_a_column_alias_list_decides_which_column_is_the_key(shared_node):
    client = DifferentialClient(shared_node)
    client.assert_relayed("SELECT a FROM products p (a, b, id) WHERE id = 1 ORDER BY a")

    client.assert_write_visible(
        sample_schema.rename_product(9), "SELECT b FROM products p (a, b, id) WHERE a = 9"
    )
