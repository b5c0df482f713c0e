/* Normalization of SQL, checked against examples and against PostgreSQL's parser. */
#include "sql/lexer.h"

#include "base/json.h"
#include "protocol/codec.h"
#include "seeded_random.h"

#include <pg_query.h>
#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

static void assert_normalized(const char *sql, const char *expected, size_t literal_count)
{
    struct normalized_statement lexed = {};
    assert_true(lexer_normalize(&lexed, bytes_from_string(sql)));
    assert_string_equal(buffer_string(&lexed.normalized_sql), expected);
    assert_int_equal(lexer_count_literals(&lexed), literal_count);
    lexer_free(&lexed);
}

static void test_literals_become_placeholders(void **)
{
    assert_normalized("SELECT 42, 4.2, .5, 1e3, -7", "SELECT 1, 1., 1., 1., -1", 5);
    assert_normalized("SELECT 'it''s', E'\\'', $a$ ' $a$", "SELECT '', '', ''", 3);
    assert_normalized("SELECT t1.c2, \"4 'x'\", a$1, $12", "SELECT t1.c2, \"4 'x'\", a$1, $12", 0);
    assert_normalized(" /* a /* b */ */ SELECT\t1 -- c\n ;", "SELECT 1", 1);
}

static void test_ambiguous_tokens_are_rejected(void **)
{
    static const char *const statements[] = {
        "1_000", "0x10",  "0o7",     "0b1",  "1.5_0", "$1_0", "42abc", "1e",   "'a'\n'b'",
        "'a\\'", "U&'a'", "U&\"a\"", "b'1'", "x'1'",  "'a",   "/* a",  "$a$ ", "\xff",
    };
    struct normalized_statement lexed = {};
    for (size_t i = 0; i < COUNT_OF(statements); i++)
        if (lexer_normalize(&lexed, bytes_from_string(statements[i])))
            fail_msg("accepted: %s", statements[i]);
    lexer_free(&lexed);
}

static void test_size_limit(void **)
{
    char *sql = memset(memory_new(LEXER_MAX_SQL_SIZE + 1), 'a', LEXER_MAX_SQL_SIZE + 1);
    struct normalized_statement lexed = {};
    assert_true(lexer_normalize(&lexed, (struct bytes){sql, LEXER_MAX_SQL_SIZE}));
    assert_false(lexer_normalize(&lexed, (struct bytes){sql, LEXER_MAX_SQL_SIZE + 1}));
    lexer_free(&lexed);
    free(sql);
}

static void remove_offsets(cJSON *json)
{
    cJSON_DeleteItemFromObjectCaseSensitive(json, "location");
    cJSON_DeleteItemFromObjectCaseSensitive(json, "stmt_len");
    for (cJSON *child = json->child; child; child = child->next)
        remove_offsets(child);
}

/* Returns libpg_query's JSON without offsets, or nullptr for a syntax error. */
static cJSON *parse_to_json(const char *sql)
{
    PgQueryParseResult result = pg_query_parse(sql);
    cJSON *json = result.error ? nullptr : cJSON_Parse(result.parse_tree);
    pg_query_free_parse_result(result);
    if (json)
        remove_offsets(json);
    return json;
}

static void assert_same_parse_tree(const char *sql, const cJSON *expected, const char *other_sql)
{
    cJSON *actual = parse_to_json(other_sql);
    char *expected_text = cJSON_PrintUnformatted(expected);
    char *actual_text = cJSON_PrintUnformatted(actual);
    if (!actual_text || strcmp(expected_text, actual_text) != 0)
        fail_msg("%s\nwas restored as\n%s", sql, other_sql);
    free(expected_text);
    free(actual_text);
    cJSON_Delete(actual);
}

/* For random token sequences that parse, restoring the literals gives the same parse tree, and
 * normalizing twice changes nothing. */
static void test_normalization_preserves_meaning(void **)
{
    static const char *const tokens[] = {
        "1", "23",    ".",     "4.5",    "e",  "E",      "x",       "-",    "+",  "/",
        "*", ",",     " ",     " ",      "\n", "'a'",    "''",      "'--'", "$1", "$$'$$",
        "&", "\"b\"", "/* */", "-- '\n", "é",  "E'\\''", "$q$1$q$", "::",   "$",  "'\\'",
    };
    uint64_t seed = 1;
    size_t checked_count = 0;
    struct buffer sql = {}, restored = {};
    struct normalized_statement lexed = {}, relexed = {};
    for (size_t i = 0; i < 20'000; i++) {
        buffer_clear(&sql);
        buffer_add_text(&sql, "SELECT ");
        for (size_t count = 1 + get_random_below(&seed, 6); count > 0; count--)
            buffer_add_text(&sql, RANDOM_ELEMENT(&seed, tokens));
        cJSON *expected = lexer_normalize(&lexed, buffer_bytes(&sql))
                              ? parse_to_json(buffer_string(&sql))
                              : nullptr;
        if (!expected)
            continue;
        struct bytes normalized_sql = buffer_bytes(&lexed.normalized_sql);
        buffer_clear(&restored);
        lexer_restore_literals(&restored, normalized_sql, buffer_bytes(&lexed.literals));
        assert_same_parse_tree(buffer_string(&sql), expected, buffer_string(&restored));
        assert_true(lexer_normalize(&relexed, normalized_sql));
        assert_true(bytes_equal(buffer_bytes(&relexed.normalized_sql), normalized_sql));
        cJSON_Delete(expected);
        checked_count++;
    }
    assert_true(checked_count > 2000);
    buffer_free(&sql);
    buffer_free(&restored);
    lexer_free(&lexed);
    lexer_free(&relexed);
}

/* A random string survives quoting, extraction and unquoting. */
static void test_unquote_inverts_quoting(void **)
{
    static const char *const fragments[] = {"a", "'", "\"", "$$", "--", "/*", " ", "\n", "7", "é"};
    uint64_t seed = 2;
    struct buffer value = {}, sql = {}, unquoted = {};
    struct normalized_statement lexed = {};
    for (size_t i = 0; i < 2000; i++) {
        buffer_clear(&value);
        buffer_clear(&sql);
        buffer_clear(&unquoted);
        for (size_t count = get_random_below(&seed, 8); count > 0; count--)
            buffer_add_text(&value, RANDOM_ELEMENT(&seed, fragments));
        buffer_add_quoted(&sql, '\'', buffer_bytes(&value));
        assert_true(lexer_normalize(&lexed, buffer_bytes(&sql)));
        assert_string_equal(buffer_string(&lexed.normalized_sql), "''");
        struct cursor literals = cursor_from_bytes(buffer_bytes(&lexed.literals));
        assert_true(lexer_unquote(&unquoted, cursor_read_value(&literals)));
        assert_string_equal(buffer_string(&unquoted), buffer_string(&value));
    }
    buffer_free(&value);
    buffer_free(&sql);
    buffer_free(&unquoted);
    lexer_free(&lexed);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_literals_become_placeholders),
        cmocka_unit_test(test_ambiguous_tokens_are_rejected),
        cmocka_unit_test(test_size_limit),
        cmocka_unit_test(test_normalization_preserves_meaning),
        cmocka_unit_test(test_unquote_inverts_quoting),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
