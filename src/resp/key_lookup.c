#include "resp/key_lookup.h"

#include "base/memory.h"
#include "cache/prefetch.h"
#include "cache/prefix_private.h"
#include "invalidation/database_state.h"
#include "protocol/codec.h"
#include "protocol/resp.h"
#include "resp/codec.h"
#include "sql/key_lookup_query.h"
#include "sql/row_key.h"

#include <stdarg.h>
#include <stdio.h>

constexpr int MAX_KEY_LENGTH = 16 * 1024;

/* The prepared lookup for one prefix, valid for one catalog. */
struct prefix_lookup {
    const struct resolved_prefix *resolved_prefix;
    struct cache_plan *plan; /* nullptr until it is first read */
    char *error;             /* if set, the fields below are unused */
    bool is_unique;
    struct buffer types;
    struct buffer columns;
    struct buffer fallback;
};

struct key_lookup {
    struct catalog *catalog;
    struct map prefixes_by_name;
    struct buffer parameters;
    char error[512];
};

struct key_lookup *key_lookup_new(void)
{
    return memory_new(sizeof(struct key_lookup));
}

[[gnu::format(printf, 2, 3)]] static const char *set_error(struct key_lookup *key_lookup,
                                                           const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(key_lookup->error, sizeof key_lookup->error, format, arguments);
    va_end(arguments);
    return key_lookup->error;
}

static void free_prefix_lookup(void *value)
{
    struct prefix_lookup *prefix_lookup = value;
    cache_plan_release(prefix_lookup->plan);
    free(prefix_lookup->error);
    buffer_free(&prefix_lookup->types);
    buffer_free(&prefix_lookup->columns);
    buffer_free(&prefix_lookup->fallback);
    free(prefix_lookup);
}

static void switch_catalog(struct key_lookup *key_lookup, const struct catalog *catalog)
{
    map_clear(&key_lookup->prefixes_by_name, free_prefix_lookup);
    catalog_release(key_lookup->catalog);
    key_lookup->catalog = catalog_retain(catalog);
    for (size_t i = 0; i < catalog->resolved_prefix_count; i++) {
        struct prefix_lookup *prefix_lookup = memory_new(sizeof *prefix_lookup);
        prefix_lookup->resolved_prefix = &catalog->resolved_prefixes[i];
        map_put(&key_lookup->prefixes_by_name,
                bytes_from_string(prefix_lookup->resolved_prefix->prefix->name), prefix_lookup);
    }
}

static void prepare_prefix_lookup(struct prefix_lookup *prefix_lookup,
                                  const struct catalog *catalog)
{
    const struct resolved_prefix *resolved_prefix = prefix_lookup->resolved_prefix;
    struct session_context *context =
        key_lookup_query_create_context(catalog, catalog->config->resp.role);
    char *normalized_sql = key_lookup_query_format_id(resolved_prefix->prefix);
    prefix_lookup->plan = cache_plan_new(normalized_sql, context, catalog);
    if (prefix_lookup->plan->reason == RELAY_ROLE) {
        prefix_lookup->error =
            memory_format("role %s does not exist, or is not in roles", context->role);
    } else if (prefix_lookup->plan->reason != RELAY_NONE) {
        prefix_lookup->error = key_lookup_query_check(resolved_prefix, context);
    } else {
        prefix_lookup->is_unique = key_lookup_query_is_unique(resolved_prefix);
        key_lookup_query_describe(resolved_prefix, &prefix_lookup->types, &prefix_lookup->columns);
        key_lookup_query_add_fallback(&prefix_lookup->fallback, resolved_prefix);
    }
    free(normalized_sql);
    session_context_release(context);
}

/* Consumes the prefix name from `key`. Returns nullptr, with the error message set, if the prefix
 * is unknown or cannot be read. */
static const struct prefix_lookup *find_prefix_lookup(struct key_lookup *key_lookup,
                                                      const struct database *database,
                                                      struct bytes *key)
{
    const struct database_state *database_state = database_get_state(database);
    if (!database_state) {
        set_error(key_lookup, "LOADING Seawall has not yet read the catalog from PostgreSQL");
        return nullptr;
    }
    if (database_state->catalog != key_lookup->catalog)
        switch_catalog(key_lookup, database_state->catalog);
    struct bytes name = row_key_split_part(key, false);
    struct prefix_lookup *prefix_lookup = map_get(&key_lookup->prefixes_by_name, name);
    if (prefix_lookup && !prefix_lookup->plan)
        prepare_prefix_lookup(prefix_lookup, database_state->catalog);
    if (!prefix_lookup)
        set_error(
            key_lookup,
            "ERR unknown prefix '%.*s': a key is PREFIX:KEY, with a [prefix] of the configuration",
            RESP_TRUNCATED(name));
    else if (prefix_lookup->error)
        set_error(key_lookup, "ERR prefix %.*s cannot be read: %s", RESP_TRUNCATED(name),
                  prefix_lookup->error);
    else if (key->size > MAX_KEY_LENGTH)
        set_error(key_lookup, "ERR a key has at most %d bytes", MAX_KEY_LENGTH);
    else
        return prefix_lookup;
    return nullptr;
}

static const char *describe_key_error(struct key_lookup *key_lookup,
                                      const struct resolved_prefix *resolved_prefix,
                                      struct bytes key)
{
    static const char *const requirements[] = {[KEY_INT8] = "must be an integer of at most 64 bits",
                                               [KEY_UUID] = "must be a uuid",
                                               [KEY_TEXT] = "must be UTF-8 without NUL"};
    for (size_t i = 0; i < resolved_prefix->key_column_count; i++) {
        struct bytes part = row_key_split_part(&key, i + 1 == resolved_prefix->key_column_count);
        enum key_type type = row_key_get_input_type(resolved_prefix, i);
        if (!part.data || !key_encode_text(&key_lookup->parameters, part, type))
            return set_error(key_lookup, "ERR malformed key for prefix %s: %s %s",
                             resolved_prefix->prefix->name, resolved_prefix->key_columns[i]->name,
                             part.data ? requirements[type] : "is missing");
    }
    return set_error(key_lookup, "ERR a key beyond ASCII needs a UTF8 database");
}

/* The error message for a read that an SQL client would have had relayed to PostgreSQL. */
static const char *describe_relay_reason(struct key_lookup *key_lookup,
                                         const struct resolved_prefix *resolved_prefix,
                                         struct bytes key, enum relay_reason reason)
{
    if (reason == RELAY_KEY)
        return describe_key_error(key_lookup, resolved_prefix, key);
    if (reason == RELAY_ROLE)
        return set_error(key_lookup, "ERR Seawall cannot log in as the role of [resp]; add its "
                                     "password to the passfile of postgres");
    if (reason == RELAY_OVERSIZED)
        return set_error(key_lookup,
                         "ERR the rows of this key are larger than max_entry_size of prefix %s",
                         resolved_prefix->prefix->name);
    return set_error(key_lookup,
                     "ERR the load for prefix %s failed: PostgreSQL is unreachable or refused it",
                     resolved_prefix->prefix->name);
}

static struct request build_key_request(struct key_lookup *key_lookup,
                                        const struct prefix_lookup *prefix_lookup, struct bytes key)
{
    buffer_clear(&key_lookup->parameters);
    row_key_add_parameters(&key_lookup->parameters, prefix_lookup->resolved_prefix, key);
    return (struct request){
        .kind = REQUEST_BIND,
        .plan = prefix_lookup->plan,
        .arguments = {bytes_from_string(""), buffer_bytes(&prefix_lookup->types),
                      bytes_from_string(""), buffer_bytes(&key_lookup->parameters)},
        .result_formats = bytes_from_string(""),
        .columns = buffer_bytes(&prefix_lookup->columns),
    };
}

bool key_lookup_prefetch(struct key_lookup *key_lookup, struct cache_client *cache_client,
                         struct bytes key)
{
    const struct prefix_lookup *prefix_lookup =
        find_prefix_lookup(key_lookup, cache_client->thread->database, &key);
    if (!prefix_lookup)
        return false;
    struct request request = build_key_request(key_lookup, prefix_lookup, key);
    return prefetch_read(cache_client, &request);
}

bool key_lookup_read(struct key_lookup *key_lookup, struct cache_client *cache_client,
                     struct bytes key, struct key_lookup_result *result)
{
    struct lookup_result lookup_result;
    struct bytes row_key;
    enum lookup_status status;
    *result = (struct key_lookup_result){0};
    do {
        row_key = key;
        const struct prefix_lookup *prefix_lookup = result->prefix_lookup =
            find_prefix_lookup(key_lookup, cache_client->thread->database, &row_key);
        if (!prefix_lookup) {
            cache_client_cancel(cache_client);
            result->error = key_lookup->error;
            return true;
        }
        struct request request = build_key_request(key_lookup, prefix_lookup, row_key);
        status = cache_read(cache_client, &request, &lookup_result);
    } while (status == LOOKUP_REPLAN);

    result->entry = lookup_result.entry;
    if (status == LOOKUP_RELAY)
        result->error = describe_relay_reason(key_lookup, result->prefix_lookup->resolved_prefix,
                                              row_key, lookup_result.reason);
    else if (status == LOOKUP_REFUSED)
        result->error = set_error(key_lookup, "ERR %s", lookup_result.message);
    return status != LOOKUP_WAIT;
}

/* Consumes a DataRow from `reply` and returns its JSON object. Only the fallback row is NULL. */
static struct bytes consume_row_json(const struct prefix_lookup *prefix_lookup,
                                     struct cursor *reply)
{
    cursor_read_bytes(reply, WIRE_HEADER_SIZE + 2);
    struct bytes object = cursor_read_value(reply);
    return object.data ? object : buffer_bytes(&prefix_lookup->fallback);
}

void key_lookup_add_json(struct buffer *out, const struct key_lookup_result *result)
{
    struct cursor reply = cursor_from_bytes(entry_get_reply(result->entry));
    size_t count = result->entry->row_count;
    /* A unique prefix can return several rows if its index was just dropped. They are sent as an
     * array. */
    if (result->prefix_lookup->is_unique && count == 1) {
        wire_add_resp_bulk(out, consume_row_json(result->prefix_lookup, &reply));
        return;
    }
    struct cursor sizing_cursor = reply;
    size_t size = count + 1;
    for (size_t i = 0; i < count; i++)
        size += consume_row_json(result->prefix_lookup, &sizing_cursor).size;
    wire_add_resp_number(out, '$', size);
    for (size_t i = 0; i < count; i++) {
        buffer_add_byte(out, i == 0 ? '[' : ',');
        buffer_add_bytes(out, consume_row_json(result->prefix_lookup, &reply));
    }
    buffer_add_text(out, "]\r\n");
}

const char *key_lookup_purge(struct key_lookup *key_lookup, struct database *database,
                             struct bytes key, bool should_purge)
{
    const struct prefix_lookup *prefix_lookup = find_prefix_lookup(key_lookup, database, &key);
    if (!prefix_lookup)
        return key_lookup->error;
    buffer_clear(&key_lookup->parameters);
    if (!row_key_canonicalize(&key_lookup->parameters, prefix_lookup->resolved_prefix, key))
        return describe_key_error(key_lookup, prefix_lookup->resolved_prefix, key);
    if (should_purge)
        purge_table_purge_key(database->purges,
                              prefix_private_get(database, prefix_lookup->plan)->runtime->name_hash,
                              buffer_bytes(&key_lookup->parameters));
    return nullptr;
}
