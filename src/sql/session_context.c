#include "sql/session_context.h"

#include "base/clock.h"
#include "base/json.h"
#include "base/memory.h"
#include "base/string_set.h"
#include "postgres/server_identity.h"

#include <pthread.h>

const char session_context_sql[] =
#include "sql/context.sql.inc"
    ;

char *session_context_format_query(bool with_temporary)
{
    static const char temporary[] =
#include "sql/temporary.sql.inc"
        ;
    return memory_format(session_context_sql, SQL_SERVER_IDENTITY,
                         with_temporary ? temporary : "NULL");
}

const char session_context_apply_sql[] =
#include "sql/apply_context.sql.inc"
    ;

/* Protects `contexts` and every context's reference count. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct map contexts;

static int64_t read_timeout(const cJSON *json, const char *name)
{
    static const struct {
        const char *name;
        int64_t length;
    } units[] = {{"s", SECOND}, {"min", 60 * SECOND}, {"h", 3600 * SECOND}, {"d", 86400 * SECOND}};
    char *unit;
    int64_t count =
        strtol(json_get_string(json, name) ? json_get_string(json, name) : "", &unit, 10);
    if (count < 0 || count > INT32_MAX)
        return 0;
    for (size_t i = 0; i < COUNT_OF(units); i++)
        if (strcmp(unit, units[i].name) == 0 && count < INT64_MAX / 4 / units[i].length)
            return count * units[i].length;
    return count * MILLISECOND;
}

static bool is_temporary(const cJSON *schema)
{
    return json_to_string(schema) && strncmp(json_to_string(schema), "pg_temp_", 8) == 0;
}

static bool lacks_temporary_names(const cJSON *json)
{
    const cJSON *schema;
    cJSON_ArrayForEach (schema, json_get(json, "path"))
        if (is_temporary(schema))
            return !cJSON_IsArray(json_get(json, "temporary"));
    return false;
}

static bool finds_builtins_first(const cJSON *path)
{
    const cJSON *schema;
    cJSON_ArrayForEach (schema, path)
        if (json_to_string(schema) && !is_temporary(schema))
            return json_equals_string(schema, "pg_catalog");
    return false;
}

static enum relay_reason find_relay_reason(const cJSON *json, bool incomplete)
{
    const cJSON *settings = json_get(json, "settings");
    if (!json_equals_string(json_get(json, "isolation"), "read committed") &&
        !json_equals_string(json_get(json, "isolation"), "read uncommitted"))
        return RELAY_ISOLATION;
    bool is_supported =
        !incomplete && finds_builtins_first(json_get(json, "path")) &&
        json_equals_string(json_get(json, "conforming"), "on") &&
        json_equals_string(json_get(settings, "gin_fuzzy_search_limit"), "0") &&
        string_set_contains(" notice warning error ", json_get_string(json, "messages"));
    return is_supported ? RELAY_NONE : RELAY_CONTEXT;
}

static struct session_context *read_context(struct bytes text)
{
    cJSON *json = cJSON_ParseWithLength(text.data, text.size);
    const cJSON *settings = json_get(json, "settings");
    if (!json_get_string(json, "server") || !json_get_string(settings, "role")) {
        cJSON_Delete(json);
        return nullptr;
    }
    /* A synthetic context, or one from a state file of version 0.1.0, names no login. */
    const char *role = json_get_string(settings, "role");
    const char *login = json_get_string(json, "login") ? json_get_string(json, "login") : role;
    char *printed_settings = cJSON_PrintUnformatted(settings);
    char *printed = memory_format("%s%s", printed_settings, login);
    free(printed_settings);
    bool incomplete = lacks_temporary_names(json);
    struct session_context *context = memory_new(sizeof *context);
    *context = (struct session_context){
        .text = {memory_copy(text.data, text.size), text.size},
        .server = json_get_string(json, "server"),
        .login = login,
        .role = role,
        .search_path = json_get(json, "path"),
        .temporary_names = json_get(json, "temporary"),
        .lacks_temporary_names = incomplete,
        .settings_digest = hash_digest(bytes_from_string(printed)),
        .is_utf8 =
            json_equals_string(json_get(json, "encoding"), "UTF8") &&
            string_set_contains(" UTF8 UNICODE ", json_get_string(settings, "client_encoding")),
        .statement_timeout = read_timeout(json, "statement_timeout"),
        .lock_timeout = read_timeout(json, "lock_timeout"),
        .transaction_timeout = read_timeout(json, "transaction_timeout"),
        .idle_session_timeout = read_timeout(json, "idle_session_timeout"),
        .reason = find_relay_reason(json, incomplete),
        .json = json,
    };
    free(printed);
    return context;
}

struct session_context *session_context_intern(struct bytes text)
{
    pthread_mutex_lock(&lock);
    struct session_context *context = map_get(&contexts, text);
    if (!context && (context = read_context(text)))
        map_put(&contexts, context->text, context);
    if (context)
        context->references++;
    pthread_mutex_unlock(&lock);
    return context;
}

struct session_context *session_context_create_synthetic(cJSON *json, const struct catalog *catalog,
                                                         const char *role)
{
    cJSON_AddStringToObject(json, "server", catalog->server_id);
    cJSON_AddStringToObject(json, "encoding", catalog->encoding);
    cJSON_AddStringToObject(cJSON_GetObjectItem(json, "settings"), "role", role);
    char *text = cJSON_PrintUnformatted(json);
    struct session_context *context = session_context_intern(bytes_from_string(text));
    free(text);
    cJSON_Delete(json);
    return context;
}

struct session_context *session_context_retain(struct session_context *context)
{
    pthread_mutex_lock(&lock);
    context->references++;
    pthread_mutex_unlock(&lock);
    return context;
}

void session_context_release(struct session_context *context)
{
    if (!context)
        return;
    pthread_mutex_lock(&lock);
    if (--context->references == 0) {
        map_remove(&contexts, context->text);
        cJSON_Delete(context->json);
        free((char *)context->text.data);
        free(context);
    }
    pthread_mutex_unlock(&lock);
}

enum relay_reason session_context_check_cacheable(const struct session_context *context,
                                                  const struct catalog *catalog)
{
    if (strcmp(context->server, catalog->server_id) != 0)
        return RELAY_DATABASE;
    return catalog_has_role(catalog, context->role) ? context->reason : RELAY_ROLE;
}
