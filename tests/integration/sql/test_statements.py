"""SQL as ORMs write it is cached. SQL whose result is not determined by the rows is relayed."""

import pytest

import sample_schema
from harness import DifferentialClient
from harness.wire import SYNC, extended

SCHEMA = (
    sample_schema.SCHEMA
    + """
    CREATE TABLE reviews (product int PRIMARY KEY, stars int);
    CREATE SEQUENCE tickets;
    CREATE FUNCTION shout(text) RETURNS text IMMUTABLE LANGUAGE plpgsql
        AS 'BEGIN RETURN upper($1); END';
    CREATE FUNCTION label(products) RETURNS text LANGUAGE plpgsql AS 'BEGIN RETURN $1.name; END';
    CREATE FUNCTION lower(int) RETURNS int LANGUAGE plpgsql AS 'BEGIN RETURN $1 - 1; END';
    CREATE OPERATOR ### (RIGHTARG = text, FUNCTION = shout);
    CREATE DOMAIN positive AS int CHECK (VALUE > 0);
    """
)

CACHED = [
    'SELECT "products"."id", "products"."name" FROM "products" WHERE "products"."id" = 42 LIMIT 21',
    'SELECT "products".* FROM "products" WHERE "products"."id" = 42',
    "select * from PUBLIC.PRODUCTS where ID=42;",
    "SELECT p.id AS products_id, p.name AS products_name \nFROM products AS p \nWHERE p.id = 42",
    "SELECT p.* FROM products p WHERE 42 = p.id",
    "SELECT * FROM products WHERE (((id) = (42)))",
    "SELECT * FROM products WHERE id = '42'",
    "SELECT * FROM products WHERE id = '42'::integer",
    "SELECT * FROM products WHERE id = CAST(42 AS bigint)",
    "SELECT * FROM products WHERE id = -42",
    "SELECT * FROM products WHERE id = 42 AND 1=1",
    "SELECT * FROM products WHERE price > 10 AND id = 42 AND name LIKE 'prod%'",
    "SELECT * FROM products WHERE id = 42 AND (name IS NULL OR price BETWEEN 1 AND 2)",
    "SELECT * FROM products WHERE id = 42 AND added < '2021-01-01'",
    "SELECT * FROM products WHERE id IN (3, 1, 2, 5000) ORDER BY id DESC",
    "SELECT * FROM products WHERE id = ANY (ARRAY[1, 2]) ORDER BY 1",
    "SELECT * FROM products WHERE id = ANY ('{1,2}') ORDER BY name FETCH FIRST 1 ROW ONLY",
    "SELECT 1 AS one FROM products WHERE id = 42 LIMIT 1",
    "SELECT count(*) FROM products WHERE id = 5000",
    "SELECT DISTINCT upper(name), price * 2, coalesce(name, 'none') FROM products WHERE id = 42",
    "SELECT CASE WHEN price > 5 THEN 'dear' END, id::text || name FROM products WHERE id = 42",
    "SELECT 'it''s', E'a\\n', $x$ -- $x$, '/*' FROM products WHERE id = 42",
    "SELECT p.name, c.name FROM products p JOIN categories c ON c.id = p.category WHERE p.id = 42",
    "SELECT * FROM products p LEFT OUTER JOIN categories c ON c.id = p.category WHERE p.id = 42",
    "SELECT * FROM products p, categories c WHERE c.id = p.category AND p.id = 42",
    "SELECT (SELECT name FROM categories WHERE id = category) FROM products WHERE id = 42",
]
CACHED_WITH_PARAMETERS = [
    ("SELECT * FROM products WHERE id = $1::integer", [42]),
    ("SELECT * FROM products WHERE id = $1 LIMIT $2", [42, 1]),
    ("SELECT * FROM products WHERE (id = $1 AND 1=1) LIMIT $2 OFFSET $3", [42, 1, 0]),
    ("SELECT * FROM products WHERE name = $1 AND id = $2", ["product 42", 42]),
    ("SELECT * FROM products WHERE id IN ($1, $2) ORDER BY id", [1, 2]),
    ("SELECT * FROM products WHERE id = ANY ($1) ORDER BY id", ["{1,2,5000}"]),
    ("SELECT * FROM products WHERE id = ANY ($1::int[]) ORDER BY id", ["{1,2}"]),
]
RELAYED = [
    "SELECT * FROM products WHERE name = 'product 42'",
    "SELECT * FROM products WHERE id = 42 OR id < 3 ORDER BY id",
    "SELECT * FROM products WHERE NOT id = 42 ORDER BY id",
    "SELECT * FROM products WHERE id = 42 FOR UPDATE",
    "SELECT * FROM products WHERE id = 42 FOR KEY SHARE",
    "SELECT * FROM products LEFT JOIN reviews ON product = id WHERE id = 42",
    "SELECT name FROM products WHERE id = 42 AND NOT EXISTS (SELECT FROM reviews)",
    "WITH gone AS (DELETE FROM reviews) SELECT name FROM products WHERE id = 42",
    "SELECT * FROM products TABLESAMPLE BERNOULLI (100) WHERE id = 42",
    *(
        f"SELECT {expression} FROM products WHERE id = 42"
        for expression in [
            "now() > added",
            "CURRENT_DATE > added",
            "age(added) > '1 day'",
            "added < 'now'",
            "added < 'today'::date",
            "added < ' Tomorrow 12:00'",
            "('no' || 'w')::timestamptz > added",
            "random() < 2",
            "nextval('tickets') > 0",
            "pg_backend_pid() > 0",
            "current_setting('application_name')",
            "set_config('shop.user', name, false)",
            "session_user",
            "pg_advisory_xact_lock_shared(id)",
            "shout(name)",
            "products.label",
            "lower(id)",
            "### name",
            "id::positive",
            "'reviews'::regclass",
            "id &$$1$$",
            "ctid",
            "xmax",
        ]
    ),
]


@pytest.fixture
def diff_client(shared_node):
    return DifferentialClient(shared_node)


@pytest.mark.parametrize("sql", CACHED)
def test_a_statement_is_cached_in_both_protocols(diff_client, sql):
    for requests in ([sql], [*extended(sql), SYNC]):
        diff_client.assert_same_reply(*requests)
        assert diff_client.is_hit(*requests)


@pytest.mark.parametrize("sql, values", CACHED_WITH_PARAMETERS)
def test_a_statement_with_parameters_is_cached(diff_client, sql, values):
    diff_client.assert_same_reply(*extended(sql, *values), SYNC)

    assert diff_client.is_hit(*extended(sql, *values), SYNC)


@pytest.mark.parametrize("sql", RELAYED)
def test_a_statement_is_relayed_and_counted(shared_node, diff_client, sql):
    before = shared_node.get_metric("seawall_relayed_total")

    diff_client.assert_relayed(sql)

    assert shared_node.get_metric("seawall_relayed_total") - before == 3


@pytest.mark.parametrize("word", ["now", "today", "YESTERDAY"])
def test_a_time_word_in_a_parameter_is_relayed(diff_client, word):
    sql = "SELECT name FROM products WHERE id = 42 AND added < $1"
    diff_client.assert_cache_hit(*extended(sql, "2021-01-01"), SYNC)

    diff_client.assert_relayed(*extended(sql, word), SYNC)


def test_trace_comments_do_not_split_entries(diff_client):
    sql = sample_schema.select_product(43)
    diff_client.assert_cache_hit(f"/* trace=0 */ {sql} /* span=0 */")

    assert diff_client.is_hit(f"/* trace=1 */ {sql} /* span='a /* nested */ one' */")
    assert diff_client.is_hit(f"/* trace=22 */ {sql} -- span=22")


@pytest.mark.parametrize(
    "template, variants",
    [
        ("SELECT {} FROM products WHERE id = 42", ["id, name", "name, id", "id AS a", "id AS b"]),
        ("SELECT id AS {} FROM products WHERE id = 42", ["a1", "a2", '"A1"', '"a 1"', '"a  1"']),
        ("SELECT {} FROM products WHERE id = 42", ["1", "1.0", "1.00", "'1'", "3000000000", "-1"]),
        ("SELECT {} FROM products WHERE id = 42", ["'a b'", "'a  b'", "'A b'", "'a'\n' b'"]),
        ("SELECT {} FROM products WHERE id = 42", ["'/* a */'", "'/* b */'", "'--a'", "'--b'"]),
        ("SELECT {} FROM products WHERE id = 42", ["id - 1", "1 - id", "id - -1", "id --1\n"]),
        ("SELECT name::varchar({}) FROM products WHERE id = 42", [1, 2, 0]),
        ("SELECT id FROM products WHERE id IN (1, 2) ORDER BY id LIMIT {}", [1, 2, 0, -1, "ALL"]),
        ("SELECT id, -id FROM products WHERE id IN (1, 2) ORDER BY {}", [1, 2, 3]),
        ("SELECT count(*), max(id) FROM products WHERE id = {}", [5000, 5001, 42]),
        ("SELECT id FROM products WHERE id = 5000 {}", ["", "UNION SELECT 7", "OR id = 7"]),
        ("SELECT id FROM products WHERE id = {} GROUP BY ROLLUP (id)", [5000, 5001]),
        ("SELECT id FROM products WHERE id = {}", [5000, "'5000'", "'x'", "'1e3'", "''", "NULL"]),
        ("SELECT id FROM products WHERE id = {}", ["'5000'", "'5001'", "'99999999999'"]),
        ("SELECT id FROM products WHERE id = {}", [5000, 1 << 40, 1 << 70, 42.0, 41.5, "4.2e1"]),
        ("SELECT id FROM products WHERE id = {}::int", [5000.4, 5001.4, 41.6]),
        ("SELECT id FROM products WHERE id = {}::int2", [5000, 5001, 70000]),
        ("SELECT id FROM products WHERE id = 5000 AND price > '{}'", [1, 2, "dear"]),
        ("SELECT 1 / {} FROM products WHERE id = 5000", [1, 2, 0]),
        ("SELECT id FROM products WHERE id = 5000 LIMIT {}", [1, 2, -1]),
        (
            "SELECT c.id FROM categories c LEFT JOIN products p ON p.id = {} ORDER BY 1",
            [5000, 5001],
        ),
    ],
)
def test_statements_that_are_similar_have_separate_entries(diff_client, template, variants):
    for variant in variants * 2:
        diff_client.assert_same_reply(template.format(variant))


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT nothing FROM products WHERE id = 42",
        "/* moves the position */ SELECT nothing FROM products WHERE id = 42",
        "SELECT 1 / (id - 42) FROM products WHERE id = 42",
        "SELECT name::int FROM products WHERE id = 42",
        "SELECT * FROM products WHERE id = 42 /* unfinished",
        "SELECT * FROM products WHERE id = 42abc",
        f"SELECT id AS {'n' * 70} FROM products WHERE id = 42",
    ],
)
def test_errors_and_notices_come_from_postgres_every_time(diff_client, sql):
    for requests in [[sql], [*extended(sql), SYNC]] * 2:
        assert {"E", "N"} & set(diff_client.assert_same_reply(*requests).kinds)


def test_an_oversized_result_is_relayed_whole(diff_client):
    reply = diff_client.assert_relayed(sample_schema.select_product(42, "repeat(name, 200000)"))

    assert len(reply.rows[0][0]) == 2_000_000
