/* The input is a statement. Its normalized SQL with its literals must parse to the same
 * tree, and the SQL of its plan must be a SELECT. */
#include "fixture.h"

#include "base/json.h"
#include "base/memory.h"
#include "base/string_set.h"
#include "sql/key_lookup_query.h"

#include <pg_query.h>
#include <stdio.h>

/* Returns libpg_query's JSON, since the typed tree omits fields and rejects some valid SQL. */
static cJSON *parse_to_json(const char *sql)
{
    PgQueryParseResult result = pg_query_parse(sql);
    cJSON *tree = result.error ? nullptr : cJSON_Parse(result.parse_tree);
    pg_query_free_parse_result(result);
    return tree;
}

static bool are_equal_ignoring_offsets(const cJSON *a, const cJSON *b)
{
    for (;; a = a->next, b = b->next) {
        while (a && string_set_contains(" location stmt_location stmt_len ", a->string))
            a = a->next;
        while (b && string_set_contains(" location stmt_location stmt_len ", b->string))
            b = b->next;
        if (!a || !b)
            return a == b;
        bool is_container = cJSON_IsObject(a) || cJSON_IsArray(a);
        if (a->type != b->type || (a->string && strcmp(a->string, b->string) != 0) ||
            !(is_container ? are_equal_ignoring_offsets(a->child, b->child)
                           : cJSON_Compare(a, b, true)))
            return false;
    }
}

static cJSON *parse_with_literals(const char *normalized_sql,
                                  const struct normalized_statement *normalized)
{
    struct buffer restored = {};
    lexer_restore_literals(&restored, bytes_from_string(normalized_sql),
                           buffer_bytes(&normalized->literals));
    cJSON *tree = parse_to_json(buffer_string(&restored));
    buffer_free(&restored);
    return tree;
}

static void check_plan(const struct cache_plan *plan, const struct normalized_statement *normalized,
                       bool is_valid_sql)
{
    cJSON *loaded = parse_with_literals(plan->sql, normalized);
    const cJSON *statements = json_get(loaded, "stmts");
    bool is_select = cJSON_GetArraySize(statements) == 1 &&
                     json_get(json_get(statements->child, "stmt"), "SelectStmt");
    assert(is_valid_sql == is_select);
    cJSON_Delete(loaded);
    struct request request = {REQUEST_QUERY, plan,
                              .arguments.literals = buffer_bytes(&normalized->literals)};
    owned_request_release(owned_request_new(&request));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const struct catalog *catalog = fixture_get_state()->catalog;
    struct normalized_statement normalized = {};
    char *sql = memory_copy(data, size);
    if (lexer_normalize(&normalized, bytes_from_string(sql))) {
        const char *normalized_sql = buffer_string(&normalized.normalized_sql);
        assert(!key_lookup_query_parse_id(normalized_sql));
        cJSON *original = parse_to_json(sql);
        cJSON *rebuilt = parse_with_literals(normalized_sql, &normalized);
        struct statement_info *info =
            statement_cache_intern(&fixture.proxy_worker.workspace.statement_cache,
                                   bytes_from_string(normalized_sql), catalog);
        /* Invalid SQL may have valid normalized SQL, provided that it is always relayed. */
        if ((original || info->kind != STATEMENT_KIND_OTHER) &&
            !are_equal_ignoring_offsets(original, rebuilt)) {
            fprintf(stderr, "%s\n%s\nis normalized to\n%s\n%s\n", sql,
                    cJSON_PrintUnformatted(original), normalized_sql,
                    cJSON_PrintUnformatted(rebuilt));
            abort();
        }
        const struct cache_plan *plan =
            info->kind == STATEMENT_KIND_READ
                ? statement_cache_get_plan(&fixture.proxy_worker.workspace.statement_cache, info,
                                           fixture.context, catalog)
                : nullptr;
        if (plan && plan->reason == RELAY_NONE)
            check_plan(plan, &normalized, original);
        cJSON_Delete(original);
        cJSON_Delete(rebuilt);
    }
    lexer_free(&normalized);
    free(sql);
    return 0;
}
