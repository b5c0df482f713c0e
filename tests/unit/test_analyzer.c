/* The parse tree, name resolution, cache plans and effects, under a fixed catalog. */
#include "sql/analyzer.h"

#include "catalog/catalog_load.h"
#include "protocol/codec.h"
#include "seeded_random.h"
#include "sql/classifier.h"
#include "sql/effects.h"
#include "sql/key_extraction.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cmocka.h>

static const char configuration[] = "[seawall]\npostgres = user=seawall\nroles = app\n"
                                    "[prefix product]\ntable = products\nkey = id\njoins = stock\n"
                                    "[prefix stock]\ntable = stock\nkey = id, sku\n";

#define JSON(...) #__VA_ARGS__
// clang-format off
static const char catalog_json[] = JSON({
    "system": "1/1", "database": "shop", "encoding": "UTF8", "roles": ["app"],
    "configured_tables": [100, 200, 200],
    "tables": [
        {"oid": 100, "schema": "public", "name": "products", "columns": [
            {"name": "id", "type": 23, "key_type": 23, "class": "plain",
             "select_roles": ["app"]},
            {"name": "name", "type": 25, "key_type": 25, "class": "plain",
             "select_roles": ["app"]},
            {"name": "added", "type": 1184, "key_type": 1184, "class": "time",
             "select_roles": ["app"]},
            {"name": "email", "type": 20002, "key_type": 20002, "class": "output_only",
             "select_roles": ["app"]}]},
        {"oid": 200, "schema": "public", "name": "stock", "columns": [
            {"name": "id", "type": 23, "key_type": 23, "class": "plain",
             "select_roles": ["app"]},
            {"name": "sku", "type": 25, "key_type": 25, "class": "plain",
             "select_roles": ["app"]},
            {"name": "cost", "type": 23, "key_type": 23, "class": "plain",
             "select_roles": []}]}],
    "shadowing_names": [["relation", "public", "products"], ["relation", "public", "stock"],
                        ["routine", "public", "upper"]],
    "relations": {"products": true, "stock": true, "pg_settings": true, "report": false},
    "routines": {"=": true, "count": true, "set_config": false},
    "row_functions": ["label"]});
static const char context_json[] = JSON({
    "server": "test", "encoding": "UTF8", "path": ["pg_catalog", "public"], "temporary": [],
    "isolation": "read committed", "messages": "notice", "conforming": "on",
    "settings": {"role": "app", "client_encoding": "UTF8", "gin_fuzzy_search_limit": "0"}});
// clang-format on

struct fixture {
    struct catalog *catalog;
    struct session_context *context;
};

static int create_fixture(void **state)
{
    int file = memfd_create("configuration", 0);
    dprintf(file, "%s", configuration);
    char *path = memory_format("/proc/self/fd/%d", file);
    char *error = nullptr;
    struct config *config = config_load(path, &error);
    assert_non_null(config);
    struct fixture *fixture = *state = memory_new(sizeof *fixture);
    fixture->catalog = catalog_new(config, "test", catalog_json);
    fixture->context = session_context_intern(bytes_from_string(context_json));
    config_release(config);
    free(path);
    close(file);
    return 0;
}

static int free_fixture(void **state)
{
    struct fixture *fixture = *state;
    catalog_release(fixture->catalog);
    session_context_release(fixture->context);
    free(fixture);
    return 0;
}

/* Leaves the statement's literals in `lexed`. */
static struct cache_plan *create_plan(const struct fixture *fixture, const char *sql,
                                      struct normalized_statement *lexed)
{
    assert_true(lexer_normalize(lexed, bytes_from_string(sql)));
    return cache_plan_new(buffer_string(&lexed->normalized_sql), fixture->context,
                          fixture->catalog);
}

static void assert_reason(const struct fixture *fixture, const char *sql,
                          enum relay_reason expected)
{
    struct normalized_statement lexed = {};
    struct cache_plan *plan = create_plan(fixture, sql, &lexed);
    if (plan->reason != expected)
        fail_msg("reason %d, expected %d: %.300s", plan->reason, expected, sql);
    cache_plan_release(plan);
    lexer_free(&lexed);
}

/* `expected` has each row key followed by a space. */
static void assert_keys(const struct fixture *fixture, const char *sql, const char *expected)
{
    struct normalized_statement lexed = {};
    struct row_keys keys = {};
    struct buffer actual = {};
    struct cache_plan *plan = create_plan(fixture, sql, &lexed);
    if (plan->reason == RELAY_NONE)
        row_keys_extract(&keys, plan,
                         &(struct statement_arguments){.literals = buffer_bytes(&lexed.literals)});
    for (struct cursor texts = cursor_from_bytes(buffer_bytes(&keys.texts)); texts.rest.size > 0;) {
        buffer_add_bytes(&actual, cursor_read_value(&texts));
        buffer_add_byte(&actual, ' ');
    }
    if (strcmp(buffer_string(&actual), expected) != 0)
        fail_msg("keys '%s', expected '%s': %s", buffer_string(&actual), expected, sql);
    cache_plan_release(plan);
    buffer_free(&actual);
    row_keys_free(&keys);
    lexer_free(&lexed);
}

static void test_unknown_json_is_unsupported(void **state)
{
    static const char *const selects[] = {
        JSON({"op" : "SETOP_NONE", "futureClause" : true}),
        JSON({"op" : "SETOP_FUTURE"}),
        JSON({"whereClause" : {"FutureExpr" : {}}}),
        JSON({"whereClause" : {"ParamRef" : {"number" : 1, "future" : 2}}}),
        JSON({"whereClause" : {"ColumnRef" : {"fields" : [ {"Future" : {}} ]}}}),
    };
    const struct fixture *fixture = *state;
    for (size_t i = 0; i < COUNT_OF(selects); i++) {
        char *json = memory_format("{\"stmts\": [{\"stmt\": {\"SelectStmt\": %s}}]}", selects[i]);
        struct parse_tree *tree = parse_tree_from_json("", json);
        struct analysis analysis = analyze_select(tree, parse_tree_get_statement(tree, NODE_SELECT),
                                                  fixture->context, fixture->catalog);
        assert_int_equal(analysis.reason, RELAY_NOT_UNDERSTOOD);
        assert_int_equal(effects_analyze(tree, fixture->catalog), EFFECT_ANY);
        analysis_free(&analysis);
        parse_tree_free(tree);
        free(json);
    }
}

static void test_names_resolve_by_scope(void **state)
{
    /* The role may not read stock.cost, so RELAY_ROLE shows that a name resolves to it. */
    static const struct {
        const char *subquery;
        enum relay_reason expected;
    } cases[] = {
        {"SELECT cost FROM stock", RELAY_ROLE},
        {"SELECT s FROM stock s", RELAY_ROLE},
        {"SELECT * FROM stock", RELAY_ROLE},
        {"SELECT public.stock.cost FROM stock", RELAY_ROLE},
        {"SELECT public.s.id FROM stock s", RELAY_COLUMN},
        {"SELECT stock.id FROM stock s", RELAY_COLUMN},
        {"SELECT c FROM stock s (a, b, c)", RELAY_ROLE},
        {"SELECT cost FROM stock s (cost, b, c)", RELAY_NONE},
        {"SELECT (SELECT cost FROM (SELECT 1 AS cost) s) FROM stock", RELAY_NONE},
        {"SELECT (SELECT cost FROM (SELECT 1) cost) FROM stock", RELAY_ROLE},
        {"SELECT 1 FROM stock, LATERAL (SELECT cost) s", RELAY_ROLE},
        {"SELECT 1 FROM stock, (SELECT cost) s", RELAY_COLUMN},
        {"SELECT 1 FROM stock, (SELECT 1) a JOIN (SELECT 1) b ON cost = 1", RELAY_COLUMN},
        {"SELECT 1 FROM stock a JOIN stock b USING (cost)", RELAY_ROLE},
        {"SELECT 1 FROM stock a JOIN stock b USING (name)", RELAY_COLUMN},
        {"SELECT sku, a.sku FROM stock a JOIN stock b USING (sku)", RELAY_NONE},
        {"SELECT sku FROM stock a, stock b", RELAY_COLUMN},
        {"SELECT sku AS cost FROM stock ORDER BY cost", RELAY_NONE},
        {"SELECT sku AS cost FROM stock ORDER BY cost + 1", RELAY_ROLE},
        {"SELECT sku AS cost FROM stock GROUP BY cost", RELAY_ROLE},
        {"SELECT sku AS k FROM stock GROUP BY ROLLUP ((k, id))", RELAY_NONE},
        {"SELECT DISTINCT ON (cost) sku AS cost FROM stock", RELAY_NONE},
        {"SELECT sku AS cost, rank() OVER (ORDER BY cost) FROM stock", RELAY_ROLE},
        {"SELECT sku AS k FROM stock UNION SELECT '' ORDER BY k", RELAY_NONE},
        {"WITH stock AS (SELECT 1 AS cost) SELECT cost FROM stock", RELAY_NONE},
        {"WITH stock AS (SELECT cost FROM stock) SELECT 1", RELAY_ROLE},
        {"WITH a AS (TABLE b), b AS (SELECT 1) SELECT 1", RELAY_NO_PREFIX},
        {"WITH RECURSIVE a AS (TABLE b), b AS (SELECT 1) SELECT 1", RELAY_NOT_UNDERSTOOD},
        {"SELECT column2 FROM (VALUES (1, 2)) v", RELAY_NONE},
        {"SELECT int4, \"case\", lower FROM (SELECT 1::int, CASE WHEN true THEN 1 END,"
         " lower('')::text) s",
         RELAY_NONE},
        {"SELECT date(a) FROM (SELECT added AS a) s", RELAY_NONE},
        {"SELECT date(added) FROM (SELECT name AS added) s", RELAY_UNSTEADY},
        {"SELECT date(a) FROM (SELECT added AS a UNION SELECT name) s", RELAY_UNSTEADY},
        {"SELECT date(a) FROM (SELECT * FROM (SELECT added, name) x JOIN (SELECT name) y"
         " USING (name)) s (a)",
         RELAY_UNSTEADY},
        {"SELECT email", RELAY_COLUMN},
        {"SELECT upper(name)", RELAY_UNSTEADY},
        {"SELECT 1 FROM stock a NATURAL JOIN stock b", RELAY_NOT_UNDERSTOOD},
        {"SELECT 1 FROM stock FOR UPDATE", RELAY_UNSTEADY},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        char *sql =
            memory_format("SELECT FROM products WHERE id = 1 AND EXISTS (%s)", cases[i].subquery);
        assert_reason(*state, sql, cases[i].expected);
        free(sql);
    }
}

static void test_key_predicates(void **state)
{
    assert_keys(*state, "SELECT FROM products WHERE id = - 7", "-7 ");
    assert_keys(*state, "SELECT FROM products WHERE id = - -7", "");
    assert_keys(*state, "SELECT FROM products WHERE id = 1 + 1", "");
    assert_keys(*state, "SELECT FROM products WHERE id NOT IN (1)", "");
    assert_keys(*state, "SELECT FROM products WHERE id = ALL ('{1}')", "");
    assert_keys(*state, "SELECT FROM products JOIN stock USING (id) WHERE id = 1", "");
    assert_keys(*state, "SELECT FROM products, stock s WHERE s.id = 1", "");
    assert_keys(*state, "SELECT FROM (SELECT id FROM products LIMIT 1) p WHERE id = 1", "");
    assert_keys(*state, "SELECT FROM stock WHERE id IN (1, 2) AND sku IN ('a', 'b')",
                "1:a 1:b 2:a 2:b ");
    assert_keys(*state, "SELECT FROM stock WHERE (sku, id) IN (('a', 1), ('b', 2))", "1:a 2:b ");
}

/* The statement is `head`, `count` copies of `fragment`, and `tail`. */
static void assert_repeated_reason(const struct fixture *fixture, const char *head,
                                   const char *fragment, size_t count, const char *tail,
                                   enum relay_reason expected)
{
    struct buffer sql = {};
    buffer_add_text(&sql, head);
    for (size_t i = 0; i < count; i++)
        buffer_add_text(&sql, fragment);
    buffer_add_text(&sql, tail);
    assert_reason(fixture, buffer_string(&sql), expected);
    buffer_free(&sql);
}

static void test_limits(void **state)
{
    const char *head = "SELECT FROM products WHERE id = 1";
    const char *table = " AND EXISTS (SELECT FROM stock)";
    assert_repeated_reason(*state, head, table, 99, "", RELAY_NONE);
    assert_repeated_reason(*state, head, table, 100, "", RELAY_OVERSIZED);
    assert_repeated_reason(*state, "SELECT 1", " + 1", 300, " FROM products WHERE id = 1",
                           RELAY_NONE);
    assert_repeated_reason(*state, "SELECT 1", " + 1", 600, " FROM products WHERE id = 1",
                           RELAY_NOT_UNDERSTOOD);

    /* Each level doubles the number of columns. */
    struct buffer sql = {};
    buffer_add_text(&sql, "WITH w0 AS (SELECT 1)");
    for (int i = 0; i < 60; i++)
        buffer_format(&sql, ", w%d AS (SELECT *, * FROM w%d)", i + 1, i);
    buffer_add_text(&sql, head);
    assert_reason(*state, buffer_string(&sql), RELAY_OVERSIZED);
    buffer_free(&sql);
}

static void test_effects(void **state)
{
    static const struct {
        const char *sql;
        unsigned expected;
    } cases[] = {
        {"SELECT count(*), CURRENT_DATE FROM products FOR UPDATE", 0},
        {"EXPLAIN (FORMAT json, COSTS false) SELECT 1; SHOW a; LISTEN b; LOCK stock", 0},
        {"COPY products (id) TO STDOUT (FORCE_QUOTE *)", 0},
        {"WITH w AS (SELECT 1) SELECT * FROM w, (WITH v AS (TABLE w) TABLE v) s", 0},
        {"COPY products FROM STDIN", EFFECT_ROWS},
        {"INSERT INTO stock AS s (id) VALUES (DEFAULT) ON CONFLICT (id) DO UPDATE SET (id, sku) ="
         " (1, '') RETURNING *",
         EFFECT_ROWS},
        {"MERGE INTO stock USING products ON true WHEN MATCHED THEN DELETE", EFFECT_ROWS},
        {"WITH w AS (DELETE FROM stock) SELECT 1", EFFECT_ROWS},
        {"UPDATE pg_settings SET setting = ''", EFFECT_ROWS | EFFECT_CONTEXT},
        {"SET a = 1", EFFECT_CONTEXT},
        {"INSERT INTO stock VALUES (1) ON CONFLICT (id) DO UPDATE SET id = f()", EFFECT_ANY},
        {"WITH w AS (TABLE w) SELECT 1", EFFECT_ANY},
        {"WITH report AS (SELECT 1) DELETE FROM report", EFFECT_ANY},
        {"SELECT p.label FROM products p", EFFECT_ANY},
        {"SELECT 1::some_domain", EFFECT_ANY},
        {"SELECT 1 INTO stock", EFFECT_ANY},
        {"COMMIT PREPARED ''", EFFECT_ANY},
        {"DROP TABLE stock", EFFECT_ANY},
    };
    const struct fixture *fixture = *state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        unsigned effects =
            classify_statement(bytes_from_string(cases[i].sql), fixture->catalog).effects;
        if (effects != cases[i].expected)
            fail_msg("effects %u, expected %u: %s", effects, cases[i].expected, cases[i].sql);
    }
}

/* Wraps `expression` in `depth` random layers, which together use every clause of a SELECT. */
static void add_nested(struct buffer *sql, uint64_t *seed, size_t depth, const char *expression)
{
    static const char *const layers[] = {
        "(1 + @)",
        "(NOT @)",
        "(@ IS NULL)",
        "(@ IS TRUE)",
        "(1 IN (2, @))",
        "(1 BETWEEN 2 AND @)",
        "(@ IN (SELECT 1))",
        "CAST(@ AS text)",
        "(@ COLLATE \"C\")",
        "abs(@)",
        "coalesce(1, @)",
        "greatest(@, 1)",
        "CASE @ WHEN 1 THEN 2 END",
        "CASE WHEN @ THEN 2 END",
        "CASE WHEN true THEN @ END",
        "CASE WHEN true THEN 1 ELSE @ END",
        "(ARRAY[@])[1]",
        "(ARRAY[1])[1 : @]",
        "ROW(1, @)",
        "(SELECT count(*) FILTER (WHERE @))",
        "(SELECT array_agg(1 ORDER BY @))",
        "(SELECT rank() OVER (PARTITION BY @))",
        "(SELECT rank() OVER (ROWS @ PRECEDING))",
        "(SELECT rank() OVER w WINDOW w AS (ORDER BY @))",
        "(SELECT DISTINCT ON (@) 1)",
        "(SELECT 1 WHERE @)",
        "(SELECT 1 GROUP BY CUBE (@))",
        "(SELECT 1 HAVING @)",
        "(SELECT 1 ORDER BY @)",
        "(SELECT 1 LIMIT @)",
        "(SELECT 1 OFFSET @)",
        "(SELECT 1 UNION SELECT @)",
        "(SELECT @ EXCEPT SELECT 1)",
        "(VALUES (1), (@))",
        "(WITH w (x) AS (SELECT @) SELECT x FROM w)",
        "(SELECT x FROM (SELECT @) d (x))",
        "(SELECT 1 FROM (SELECT 1) a LEFT JOIN LATERAL (SELECT 1) b ON @)",
    };
    if (depth == 0) {
        buffer_add_text(sql, expression);
        return;
    }
    const char *layer = RANDOM_ELEMENT(seed, layers);
    size_t marker = strcspn(layer, "@");
    buffer_add(sql, layer, marker);
    add_nested(sql, seed, depth - 1, expression);
    buffer_add_text(sql, layer + marker + 1);
}

/* The result for an expression is the same wherever in the statement it is nested. */
static void test_no_clause_hides_an_expression(void **state)
{
    static const struct {
        const char *expression;
        enum relay_reason expected;
    } cases[] = {
        {"name", RELAY_NONE},
        {"(SELECT sku FROM stock)", RELAY_NONE},
        {"random()", RELAY_UNSTEADY},
        {"CURRENT_DATE", RELAY_UNSTEADY},
        {"email", RELAY_COLUMN},
        {"undefined", RELAY_COLUMN},
        {"system_user", RELAY_NOT_UNDERSTOOD},
        {"(SELECT cost FROM stock)", RELAY_ROLE},
        {"(SELECT 1 FROM report)", RELAY_NO_PREFIX},
    };
    uint64_t seed = 3;
    struct buffer sql = {};
    for (size_t i = 0; i < 3000; i++) {
        size_t index = i % COUNT_OF(cases);
        buffer_clear(&sql);
        buffer_add_text(&sql, "SELECT ");
        add_nested(&sql, &seed, 1 + get_random_below(&seed, 4), cases[index].expression);
        buffer_add_text(&sql, " FROM products WHERE id = 1");
        assert_reason(*state, buffer_string(&sql), cases[index].expected);
    }
    buffer_free(&sql);
}

/* Appends a random condition. Returns the key of its first predicate on id that is under no OR and
 * no NOT, or 0 if there is none. */
static size_t add_condition(struct buffer *sql, uint64_t *seed, size_t depth)
{
    size_t number = 1 + get_random_below(seed, 1000);
    size_t choice = get_random_below(seed, depth > 0 ? 10 : 5);
    if (choice < 5) {
        static const char *const forms[][2] = {{"id = ", ""},
                                               {"", " = p.id"},
                                               {"id = ANY ('{0", "}')"},
                                               {"id > ", ""},
                                               {"name = '", "'"}};
        buffer_format(sql, "%s%zu%s", forms[choice][0], number, forms[choice][1]);
        return choice < 3 ? number : 0;
    }
    bool is_negated = choice == 5;
    bool is_disjunction = choice == 6;
    buffer_add_text(sql, is_negated ? "NOT (" : "(");
    size_t left_key = add_condition(sql, seed, depth - 1);
    buffer_add_text(sql, is_disjunction ? " OR " : " AND ");
    size_t right_key = add_condition(sql, seed, depth - 1);
    buffer_add_byte(sql, ')');
    if (is_negated || is_disjunction)
        return 0;
    return left_key ? left_key : right_key;
}

static void test_only_conjuncts_give_keys(void **state)
{
    uint64_t seed = 4;
    struct buffer sql = {};
    for (size_t i = 0; i < 2000; i++) {
        buffer_clear(&sql);
        buffer_add_text(&sql, "SELECT 5, 'x' FROM products p WHERE ");
        size_t key = add_condition(&sql, &seed, 3);
        char *expected = key ? memory_format("%zu ", key) : memory_copy_string("");
        assert_keys(*state, buffer_string(&sql), expected);
        free(expected);
    }
    buffer_free(&sql);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_unknown_json_is_unsupported),
        cmocka_unit_test(test_names_resolve_by_scope),
        cmocka_unit_test(test_key_predicates),
        cmocka_unit_test(test_limits),
        cmocka_unit_test(test_effects),
        cmocka_unit_test(test_no_clause_hides_an_expression),
        cmocka_unit_test(test_only_conjuncts_give_keys),
    };
    return cmocka_run_group_tests(tests, create_fixture, free_fixture);
}
