#include "sql/key_lookup_query.h"

#include "base/json.h"
#include "base/memory.h"
#include "base/string_set.h"
#include "protocol/messages.h"

/* The name of the result column. It is unlikely to be a key of fallback_row, whose values fill
 * result columns by name. */
#define RESULT_COLUMN "seawall row"

/* Normalized SQL contains no comments, so none starts like this. */
#define QUERY_MARKER "-- GET "

/* Lists every setting that context.sql reads, since the load connection may still have the
 * settings of another client. */
static const char fixed_context[] =
    "{\"path\": [\"pg_catalog\"], \"isolation\": \"read committed\", \"messages\": \"notice\","
    " \"conforming\": \"on\", \"settings\": {"
    "\"client_encoding\": \"UTF8\", \"DateStyle\": \"ISO, MDY\", \"IntervalStyle\": \"iso_8601\","
    " \"TimeZone\": \"UTC\", \"timezone_abbreviations\": \"Default\","
    " \"extra_float_digits\": \"1\", \"bytea_output\": \"hex\", \"lc_monetary\": \"C\","
    " \"lc_numeric\": \"C\", \"lc_time\": \"C\", \"array_nulls\": \"on\","
    " \"transform_null_equals\": \"off\", \"xmloption\": \"content\", \"xmlbinary\": \"base64\","
    " \"backslash_quote\": \"safe_encoding\", \"quote_all_identifiers\": \"off\","
    " \"gin_fuzzy_search_limit\": \"0\", \"restrict_nonsystem_relation_kind\": \"\"}}";

char *key_lookup_query_format_id(const struct prefix *prefix)
{
    return memory_format(QUERY_MARKER "%s", prefix->name);
}

const char *key_lookup_query_parse_id(const char *normalized_sql)
{
    size_t size = strlen(QUERY_MARKER);
    return strncmp(normalized_sql, QUERY_MARKER, size) == 0 ? normalized_sql + size : nullptr;
}

struct session_context *key_lookup_query_create_context(const struct catalog *catalog,
                                                        const char *role)
{
    return session_context_create_synthetic(cJSON_Parse(fixed_context), catalog, role);
}

static size_t count_columns(const struct resolved_prefix *resolved_prefix)
{
    size_t listed = resolved_prefix->prefix->columns.count;
    return listed > 0 ? listed : resolved_prefix->table->column_count;
}

/* nullptr if the option `columns` names a column that the table lacks. */
static const struct column *get_column(const struct resolved_prefix *resolved_prefix, size_t index)
{
    const struct names *listed = &resolved_prefix->prefix->columns;
    return listed->count > 0 ? table_find_column(resolved_prefix->table, listed->items[index])
                             : &resolved_prefix->table->columns[index];
}

static char *check_column(const struct table *table, const struct column *column,
                          const struct session_context *context)
{
    if (!column_is_readable(column, context->role))
        return memory_format("role %s may not read column %s of table %s", context->role,
                             column->name, table->name);
    if (column->class == COLUMN_UNSUPPORTED)
        return memory_format("column %s has a composite or catalog-dependent type; list the "
                             "others in the option columns",
                             column->name);
    bool is_ascii = bytes_are_ascii(bytes_from_string(column->name)) &&
                    bytes_are_ascii(bytes_from_string(table->name)) &&
                    bytes_are_ascii(bytes_from_string(table->schema));
    return is_ascii || context->is_utf8
               ? nullptr
               : memory_copy_string("names beyond ASCII need a UTF8 database");
}

char *key_lookup_query_check(const struct resolved_prefix *resolved_prefix,
                             const struct session_context *context)
{
    const struct table *table = resolved_prefix->table;
    if (resolved_prefix->uncacheable_reason)
        return memory_copy_string(resolved_prefix->uncacheable_reason);
    if (resolved_prefix->key_column_count == 0)
        return memory_copy_string("it has no key, so it serves only SQL");
    if (table->uncacheable_reason)
        return memory_format("table %s is never cached: %s", table->name,
                             table->uncacheable_reason);
    char *error = nullptr;
    for (size_t i = 0; i < resolved_prefix->key_column_count && !error; i++)
        error = check_column(table, resolved_prefix->key_columns[i], context);
    for (size_t i = 0; i < count_columns(resolved_prefix) && !error; i++)
        error = get_column(resolved_prefix, i)
                    ? check_column(table, get_column(resolved_prefix, i), context)
                    : memory_format("table %s has no column %s", table->name,
                                    resolved_prefix->prefix->columns.items[i]);
    return error;
}

static bool is_within_key(const struct resolved_prefix *resolved_prefix, const cJSON *index)
{
    int key_column_count = 0;
    for (size_t i = 0; i < resolved_prefix->key_column_count; i++)
        key_column_count += json_array_contains(index, resolved_prefix->key_columns[i]->name);
    return key_column_count == cJSON_GetArraySize(index);
}

bool key_lookup_query_is_unique(const struct resolved_prefix *resolved_prefix)
{
    const cJSON *index;
    cJSON_ArrayForEach (index, resolved_prefix->table->unique_keys)
        if (is_within_key(resolved_prefix, index))
            return true;
    return false;
}

static void add_identifier(struct buffer *sql, const char *preceding_sql, const char *name)
{
    buffer_add_text(sql, preceding_sql);
    buffer_add_quoted(sql, '"', bytes_from_string(name));
}

/* A type that is not built in may have a user-defined cast to json, so it is output as text. */
static void add_column(struct buffer *sql, const struct column *column)
{
    if (column->class == COLUMN_OUTPUT_ONLY) {
        add_identifier(sql, "CASE WHEN ", column->name);
        add_identifier(sql, " IS NOT NULL THEN concat(", column->name);
        buffer_add_text(sql, ") END AS ");
    }
    add_identifier(sql, "", column->name);
}

/* A load's search path is pg_catalog alone. */
char *key_lookup_query_build_sql(const struct resolved_prefix *resolved_prefix)
{
    struct buffer sql = {0};
    buffer_add_text(&sql, "SELECT row_to_json(found.*)::text COLLATE \"C\" AS \"" RESULT_COLUMN
                          "\" FROM (");
    for (size_t i = 0; i < count_columns(resolved_prefix); i++) {
        buffer_add_text(&sql, i == 0 ? "SELECT " : ", ");
        add_column(&sql, get_column(resolved_prefix, i));
    }
    add_identifier(&sql, " FROM ", resolved_prefix->table->schema);
    add_identifier(&sql, ".", resolved_prefix->table->name);
    for (size_t i = 0; i < resolved_prefix->key_column_count; i++) {
        add_identifier(&sql, i == 0 ? " WHERE " : " AND ", resolved_prefix->key_columns[i]->name);
        buffer_format(&sql, " = $%zu", i + 1);
    }
    buffer_add_text(&sql, key_lookup_query_is_unique(resolved_prefix)
                              ? ") found"
                              : ") found ORDER BY \"" RESULT_COLUMN "\"");
    buffer_string(&sql);
    return sql.data;
}

/* Integers are sent as int8, so that a key beyond the column's range is absent, not an error. */
void key_lookup_query_describe(const struct resolved_prefix *resolved_prefix, struct buffer *types,
                               struct buffer *columns)
{
    wire_add_u16(types, resolved_prefix->key_column_count);
    for (size_t i = 0; i < resolved_prefix->key_column_count; i++) {
        enum key_type key = resolved_prefix->key_columns[i]->key_type;
        const char *type = key == KEY_TEXT ? "text" : key == KEY_UUID ? "uuid" : "int8";
        wire_add_u32(types, builtin_find_type_by_name(type)->oid);
    }
    wire_add_u16(columns, 1);
    wire_add_field(columns, &(struct wire_field){.name = bytes_from_string(RESULT_COLUMN),
                                                 .type = builtin_find_type_by_name("text")->oid,
                                                 .size = UINT16_MAX,
                                                 .modifier = UINT32_MAX});
}

/* The configuration stores each value as text, so the column's type decides whether it is quoted.
 */
static cJSON *create_fallback_value(const struct column *column, const char *text)
{
    if (!text)
        return cJSON_CreateNull();
    const struct builtin_type *type = builtin_find_type_by_oid(column->type);
    bool is_unquoted =
        type &&
        (type->array_oid == column->type ||
         string_set_contains(" int2 int4 int8 numeric float4 float8 bool json jsonb ", type->name));
    cJSON *parsed = is_unquoted ? cJSON_ParseWithOpts(text, nullptr, true) : nullptr;
    cJSON *value = parsed ? cJSON_CreateRaw(text) : cJSON_CreateString(text);
    cJSON_Delete(parsed);
    return value;
}

void key_lookup_query_add_fallback(struct buffer *out,
                                   const struct resolved_prefix *resolved_prefix)
{
    cJSON *row = cJSON_CreateObject();
    for (size_t i = 0; i < count_columns(resolved_prefix); i++) {
        const struct column *column = get_column(resolved_prefix, i);
        const char *text = json_get_string(resolved_prefix->prefix->fallback_row, column->name);
        cJSON_AddItemToObject(row, column->name, create_fallback_value(column, text));
    }
    char *text = cJSON_PrintUnformatted(row);
    buffer_add_text(out, text);
    free(text);
    cJSON_Delete(row);
}
