#include "proxy/prepared_statement.h"

#include "base/memory.h"

constexpr size_t MAX_SPARE_CAPACITY = 16 * 1024;

/* The workspace's lexer must just have run on the statement's SQL. */
static void intern_statement_info(struct prepared_statement *statement,
                                  struct bytes parameter_types, const struct catalog *catalog)
{
    struct statement_workspace *workspace = statement->workspace;
    struct bytes normalized_sql = buffer_bytes(&workspace->lexed.normalized_sql);
    statement->info = statement_info_retain(
        statement_cache_intern(&workspace->statement_cache, normalized_sql, catalog));
    statement->parameter_type_effects = effects_analyze_parameter_types(parameter_types, catalog);
}

static void analyse_parse(struct prepared_statement *statement, struct bytes body,
                          const struct catalog *catalog)
{
    struct normalized_statement *lexed = &statement->workspace->lexed;
    struct wire_parse parse;
    if (!wire_read_parse(body, &parse) || !lexer_normalize(lexed, parse.sql))
        return;
    if (catalog)
        intern_statement_info(statement, parse.types, catalog);
    /* The SQL of a named statement is kept only if some configuration could cache it. */
    if (catalog && statement->info->kind == STATEMENT_KIND_OTHER &&
        statement->info->reason != RELAY_NO_PREFIX && parse.name.size > 0)
        return;
    statement->has_non_ascii = lexed->has_non_ascii;
    statement->depends_on_parse_settings = lexed->depends_on_parse_settings;
    buffer_add_bytes(&statement->literals, buffer_bytes(&lexed->literals));
    buffer_add_bytes(&statement->body, body);
    wire_read_parse(buffer_bytes(&statement->body), &statement->parse);
}

struct prepared_statement *prepared_statement_new(struct statement_workspace *workspace,
                                                  struct bytes body, bool is_complete,
                                                  const struct catalog *catalog)
{
    struct cursor cursor = cursor_from_bytes(body);
    struct bytes name = cursor_read_string(&cursor);
    if (cursor.failed)
        return nullptr;
    struct prepared_statement *statement =
        workspace->spare ? workspace->spare : memory_new(sizeof *statement);
    workspace->spare = nullptr;
    statement->reference_count = 1;
    statement->workspace = workspace;
    statement->relay_reason = RELAY_NONE;
    /* A spare that was created from the same Parse needs no new analysis. */
    if (is_complete && catalog && statement->parse.sql.data &&
        bytes_equal(body, buffer_bytes(&statement->body))) {
        prepared_statement_refresh(statement, catalog);
        return statement;
    }
    statement_info_release(statement->info);
    statement->info = nullptr;
    statement->parse = (struct wire_parse){};
    buffer_clear(&statement->body);
    buffer_clear(&statement->literals);
    if (is_complete)
        analyse_parse(statement, body, catalog);
    if (!statement->parse.sql.data) {
        buffer_add_bytes(&statement->body, truncate_identifier(name));
        statement->parse.name = buffer_bytes(&statement->body);
    }
    return statement;
}

struct prepared_statement *prepared_statement_retain(struct prepared_statement *statement)
{
    statement->reference_count++;
    return statement;
}

void prepared_statement_release(struct prepared_statement *statement)
{
    if (!statement || --statement->reference_count > 0)
        return;
    session_context_release(statement->parse_context);
    if (!statement->workspace->spare && prepared_statement_is_unnamed(statement) &&
        statement->body.capacity <= MAX_SPARE_CAPACITY) {
        statement->parse_context = nullptr;
        statement->validated_plan = (struct digest){};
        statement->unobserved_batch = 0;
        buffer_clear(&statement->description);
        statement->workspace->spare = statement;
        return;
    }
    statement_info_release(statement->info);
    buffer_free(&statement->body);
    buffer_free(&statement->literals);
    buffer_free(&statement->description);
    free(statement);
}

void prepared_statement_refresh(struct prepared_statement *statement, const struct catalog *catalog)
{
    if (!catalog)
        return;
    struct statement_workspace *workspace = statement->workspace;
    if (statement->info)
        statement_cache_refresh(&workspace->statement_cache, &statement->info, catalog);
    else if (statement->parse.sql.data && lexer_normalize(&workspace->lexed, statement->parse.sql))
        intern_statement_info(statement, statement->parse.types, catalog);
}

enum statement_kind prepared_statement_get_kind(const struct prepared_statement *statement)
{
    return statement && statement->parse.sql.data && statement->info ? statement->info->kind
                                                                     : STATEMENT_KIND_OTHER;
}

unsigned prepared_statement_get_effects(const struct prepared_statement *statement)
{
    return statement && statement->info
               ? statement->info->effects | statement->parameter_type_effects
               : EFFECT_ANY;
}

void prepared_statement_discard_analysis(struct prepared_statement *statement)
{
    statement_info_release(statement->info);
    statement->info = nullptr;
    statement->parse.sql = (struct bytes){};
    buffer_clear(&statement->description);
}

void prepared_statement_set_description(struct prepared_statement *statement,
                                        struct bytes description, size_t parameter_description_size)
{
    buffer_clear(&statement->description);
    buffer_add_bytes(&statement->description, description);
    statement->parameter_description_size = parameter_description_size;
}

struct bytes prepared_statement_get_parameter_types(const struct prepared_statement *statement)
{
    struct bytes message = {statement->description.data, statement->parameter_description_size};
    return bytes_skip(message, WIRE_HEADER_SIZE);
}

struct bytes prepared_statement_get_columns(const struct prepared_statement *statement)
{
    return bytes_skip(buffer_bytes(&statement->description),
                      statement->parameter_description_size + WIRE_HEADER_SIZE);
}
