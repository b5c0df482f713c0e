#include "warmup/serialized_request.h"

#include "base/json.h"
#include "base/memory.h"
#include "protocol/messages.h"
#include "sql/lexer.h"

/* The literals are written inside the SQL, which is lexed again when it is read. A forged literal
 * therefore cannot add SQL that the analyzer has not seen. */
void serialized_request_write(struct buffer *out, const struct request *request)
{
    struct buffer sql = {};
    lexer_restore_literals(&sql, bytes_from_string(request->plan->normalized_sql),
                           request->arguments.literals);
    const struct bytes parts[] = {
        request->plan->context->text,
        buffer_bytes(&sql),
        request->arguments.types,
        request->arguments.formats,
        request->arguments.parameters,
        request->result_formats,
        request->columns,
    };
    buffer_add_byte(out, request->kind);
    for (size_t i = 0; i < COUNT_OF(parts); i++)
        wire_add_value(out, parts[i]);
    buffer_free(&sql);
}

/* PostgreSQL takes the last of two members with one name, and cJSON the first. */
static bool has_unique_names(const cJSON *object)
{
    const cJSON *member;
    cJSON_ArrayForEach (member, object)
        if (json_get(object, member->string) != member)
            return false;
    return true;
}

/* A load applies every setting, so each must be one that session_context_sql reads, and occur once.
 */
static bool are_valid_settings(const cJSON *settings)
{
    const char *known_names = strstr(session_context_sql, "'settings',");
    const cJSON *setting;
    if (!cJSON_IsObject(settings) || !has_unique_names(settings))
        return false;
    cJSON_ArrayForEach (setting, settings) {
        char *quoted_name = memory_format(" '%s',", setting->string);
        bool is_valid =
            strstr(known_names, quoted_name) && (cJSON_IsString(setting) || cJSON_IsNull(setting));
        free(quoted_name);
        if (!is_valid)
            return false;
    }
    return true;
}

/* Returns the same role and settings on the catalog's server, printed from the validated JSON. */
static struct session_context *read_context(struct bytes text, const struct catalog *catalog)
{
    constexpr size_t MAX_CONTEXT_SIZE = 16 << 10;
    cJSON *json =
        text.size <= MAX_CONTEXT_SIZE ? cJSON_ParseWithLength(text.data, text.size) : nullptr;
    struct session_context *context = nullptr;
    if (are_valid_settings(json_get(json, "settings")) && has_unique_names(json) &&
        json_equals_string(json_get(json, "encoding"), catalog->encoding)) {
        cJSON_DeleteItemFromObjectCaseSensitive(json, "server");
        cJSON_AddStringToObject(json, "server", catalog->server_id);
        char *printed = cJSON_PrintUnformatted(json);
        context = session_context_intern(bytes_from_string(printed));
        free(printed);
    }
    cJSON_Delete(json);
    return context;
}

/* A Bind has the types that PostgreSQL described, so every parameter must have one. */
static bool is_valid_bind(const struct request *request, const struct catalog *catalog)
{
    const struct statement_arguments *arguments = &request->arguments;
    struct cursor parameters = cursor_from_bytes(arguments->parameters);
    struct cursor columns = cursor_from_bytes(request->columns);
    size_t count = arguments_count_types(arguments);
    for (size_t i = 0; i < count; i++) {
        uint32_t type = arguments_get_type(arguments, i);
        if (type == 0 || (!builtin_find_type_by_oid(type) && !catalog_is_enum(catalog, type)))
            return false;
        cursor_read_value(&parameters);
    }
    return arguments->formats.size % 2 == 0 && request->result_formats.size % 2 == 0 &&
           arguments->types.size == 2 + 4 * count && cursor_is_finished(&parameters) &&
           wire_formats_are_valid(arguments->formats, count) &&
           wire_formats_are_valid(request->result_formats, cursor_read_u16(&columns));
}

static struct bytes read_part(struct cursor *cursor)
{
    return cursor_read_bytes(cursor, cursor_read_u32(cursor));
}

struct owned_request *serialized_request_read(struct bytes serialized,
                                              const struct catalog *catalog)
{
    struct cursor cursor = cursor_from_bytes(serialized);
    struct request request = {.kind = cursor_read_byte(&cursor)};
    struct bytes context_text = read_part(&cursor);
    struct bytes sql = read_part(&cursor);
    size_t size_after_sql = cursor.rest.size;
    struct bytes *parts[] = {&request.arguments.types, &request.arguments.formats,
                             &request.arguments.parameters, &request.result_formats,
                             &request.columns};
    for (size_t i = 0; i < COUNT_OF(parts); i++)
        *parts[i] = read_part(&cursor);
    bool is_valid = request.kind == REQUEST_BIND
                        ? is_valid_bind(&request, catalog)
                        : request.kind == REQUEST_QUERY && size_after_sql == 4 * COUNT_OF(parts);
    struct session_context *context =
        is_valid && cursor_is_finished(&cursor) ? read_context(context_text, catalog) : nullptr;

    struct normalized_statement lexed = {};
    struct owned_request *owned = nullptr;
    if (context && lexer_normalize(&lexed, sql) && (context->is_utf8 || !lexed.has_non_ascii)) {
        /* The normalized SQL of a Redis client's key lookup is only a comment. */
        if (buffer_size(&lexed.normalized_sql) == 0)
            buffer_add_bytes(&lexed.normalized_sql, sql);
        struct cache_plan *plan =
            cache_plan_new(buffer_string(&lexed.normalized_sql), context, catalog);
        request.plan = plan;
        request.arguments.literals = buffer_bytes(&lexed.literals);
        owned = plan->reason == RELAY_NONE ? owned_request_new(&request) : nullptr;
        cache_plan_release(plan);
    }
    lexer_free(&lexed);
    session_context_release(context);
    return owned;
}
