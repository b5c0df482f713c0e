"""Views, domain constraints and defaults are trusted only if every node of their tree is known."""

import pytest

from harness import DifferentialClient
from sample_schema import select_product

VIEW_PREFIX = "[prefix report]\ntable = report\nconsistency = until_expiry"
READ_VIEW = "SELECT * FROM report"
# Orders integers by a function that reads a custom setting, which no cache key contains.
OPERATOR_CLASS = """
    CREATE FUNCTION compare(int, int) RETURNS int LANGUAGE sql
        AS $$SELECT ($1 - $2) * coalesce(current_setting('app.direction', true), '1')::int$$;
    CREATE FUNCTION precedes(int, int) RETURNS bool LANGUAGE sql AS 'SELECT compare($1, $2) < 0';
    CREATE FUNCTION matches(int, int) RETURNS bool LANGUAGE sql AS 'SELECT compare($1, $2) = 0';
    CREATE OPERATOR <<< (LEFTARG = int, RIGHTARG = int, FUNCTION = precedes);
    CREATE OPERATOR === (LEFTARG = int, RIGHTARG = int, FUNCTION = matches);
    CREATE OPERATOR CLASS directed FOR TYPE int USING btree
        AS OPERATOR 1 <<<, OPERATOR 3 ===, FUNCTION 1 compare(int, int);
"""
# Contains most of the deterministic node types, under the names of each PostgreSQL version.
DETERMINISTIC_VIEW = """
    CREATE TABLE tags (names text[]);
    CREATE TABLE special_tags () INHERITS (tags);
    INSERT INTO special_tags VALUES ('{a, b}');
    CREATE VIEW report AS
    WITH RECURSIVE numbers(n) AS (VALUES (1) UNION ALL SELECT n + 1 FROM numbers WHERE n < 3),
    details AS (
        SELECT p.id AS "{UNKNOWN id",
               CASE category WHEN 1 THEN 'one' ELSE c.name END COLLATE "C" AS label,
               coalesce(nullif(category, 2), greatest(p.id, 3)) AS number,
               (p.id, category) < (5, 2) AND (price IS DISTINCT FROM 1) IS TRUE AS is_first,
               p.name IS NULL OR p.id IN (1, 2) OR p.id IN (SELECT n FROM numbers) AS is_listed,
               (ARRAY[p.id, 2]::bigint[])[1] AS element,
               p.id::text::varchar AS code,
               make_interval(days => p.id) AS age,
               rank() OVER (PARTITION BY category ORDER BY price) AS position,
               (SELECT max((t::tags).names[1]) FROM special_tags t) AS tag,
               ROW(p.id, 1) IS NULL AS is_empty
        FROM products p LEFT JOIN categories c ON c.id = category, generate_series(1, 2))
    SELECT label, GROUPING(label), count(*) FROM details GROUP BY ROLLUP (label) ORDER BY 1
"""


def test_a_view_of_deterministic_nodes_is_cached(db, sample_node):
    db.sql(DETERMINISTIC_VIEW)

    DifferentialClient(sample_node(VIEW_PREFIX), table="report").assert_cache_hit(READ_VIEW)


@pytest.mark.parametrize(
    "query",
    [
        "SELECT id FROM products ORDER BY id USING <<< LIMIT 1",
        "SELECT count(*) FROM products WHERE (id, category) <<< (5, 1)",
    ],
    ids=["sort", "row comparison"],
)
def test_a_view_that_calls_a_function_through_an_operator_class_is_relayed(db, sample_node, query):
    db.sql(f"{OPERATOR_CLASS} CREATE VIEW report AS {query}")
    diff_client = DifferentialClient(sample_node(VIEW_PREFIX), table="report")
    ascending = diff_client.assert_same_reply(READ_VIEW)

    diff_client.run("SET app.direction = -1")

    assert diff_client.assert_relayed(READ_VIEW) != ascending


def test_a_view_with_an_unknown_node_type_is_relayed(db, sample_node):
    db.sql("CREATE VIEW report AS SELECT id FROM products TABLESAMPLE BERNOULLI (100) WHERE id = 1")

    DifferentialClient(sample_node(VIEW_PREFIX), table="report").assert_relayed(READ_VIEW)


def test_a_view_with_a_node_type_that_is_not_allowed_is_relayed(db, sample_node):
    """JSON_ARRAY is a node type from PostgreSQL 16, and an ordinary function name before that."""
    create_view = "CREATE VIEW report AS SELECT JSON_ARRAY(id) FROM products WHERE id = 1"
    if int(db.fetch_value("SHOW server_version_num")) < 160000:
        assert db.wire().query(create_view).sqlstate == "42883"
        db.sql("CREATE FUNCTION json_array(int) RETURNS json RETURN json_build_array($1)")
    db.sql(create_view)

    reply = DifferentialClient(sample_node(VIEW_PREFIX), table="report").assert_relayed(READ_VIEW)

    assert reply.rows == [(b"[1]",)]


@pytest.mark.parametrize(
    "check, is_cached",
    [
        ("VALUE IS NULL OR VALUE BETWEEN 1 AND 5 AND VALUE::text ~ '^[0-9]$'", True),
        ("VALUE IS NULL OR SESSION_USER = 'seawall'", False),
        ("VALUE IS NULL OR ('{' || VALUE::text || '}')::own_login[] IS NOT NULL", False),
    ],
    ids=["deterministic", "session user", "cast through text"],
)
def test_a_domain_is_compared_in_a_load_only_if_its_check_is_deterministic(
    db, sample_node, check, is_cached
):
    db.sql(
        f"""
        CREATE DOMAIN own_login AS int CHECK (SESSION_USER = 'seawall');
        CREATE DOMAIN checked AS int CHECK ({check});
        ALTER TABLE products ADD mark checked;
        """
    )
    diff_client = DifferentialClient(sample_node())
    diff_client.assert_cache_hit(select_product())
    read = f"{select_product()} AND ARRAY[mark] = '{{1}}'"

    if is_cached:
        diff_client.assert_cache_hit(read)
    else:
        assert diff_client.assert_same_reply(read).sqlstate == "23514"


def test_a_setting_that_a_default_changes_through_dynamic_sql_is_detected(db, sample_node):
    db.sql(
        """
        ALTER TABLE products ADD weight float8 DEFAULT 1 / 3.0;
        CREATE TABLE notes (n int, query tsquery DEFAULT ts_rewrite('a', $$
            SELECT 'a'::tsquery, 'b'::tsquery
            WHERE set_config('extra_float_digits', '-10', false) > ''
        $$))
        """
    )
    diff_client = DifferentialClient(sample_node())
    original = diff_client.assert_cache_hit(select_product())

    diff_client.run("INSERT INTO notes VALUES (1)")

    assert diff_client.assert_cache_hit(select_product()) != original
