/* warm_query is read to its end at once, so that a slow warm-up holds no snapshot and no lock. */
#include "warmup/warmup_key_source.h"

#include "base/log.h"
#include "base/memory.h"
#include "protocol/codec.h"
#include "protocol/message_types.h"
#include "protocol/messages.h"
#include "sql/key_encoding.h"
#include "sql/key_extraction.h"

static constexpr size_t MAX_KEY_LIST_SIZE = 256 << 20;

struct warmup_key_source {
    struct role_connection *connection;
    struct buffer *keys; /* nullptr while no query runs */
    struct cache_plan *plan;
    struct buffer row_key;
};

void warmup_append_key(struct buffer *keys, const struct resolved_prefix *resolved_prefix,
                       struct bytes user_text)
{
    struct buffer key = {};
    if (row_key_canonicalize(&key, resolved_prefix, user_text))
        wire_add_value(keys, buffer_bytes(&key));
    buffer_free(&key);
}

bool warmup_key_source_is_filling(const struct warmup_key_source *source, const struct buffer *keys)
{
    return source->keys == keys;
}

static void stop_query(struct warmup_key_source *source)
{
    role_connection_close(source->connection);
    cache_plan_release(source->plan);
    source->keys = nullptr;
}

void warmup_key_source_cancel(struct warmup_key_source *source, const struct buffer *keys)
{
    if (warmup_key_source_is_filling(source, keys))
        stop_query(source);
}

static void fail_query(struct warmup_key_source *source, const char *reason)
{
    log_warning("prefix %s: warm_query: %s", source->plan->resolved_prefix->prefix->name, reason);
    stop_query(source);
}

/* A row with a NULL is skipped. */
static void handle_row(struct warmup_key_source *source, struct bytes body)
{
    struct cursor cursor = cursor_from_bytes(body);
    size_t column_count = cursor_read_u16(&cursor);
    buffer_clear(&source->row_key);
    for (size_t i = 0; i < column_count; i++) {
        struct bytes value = cursor_read_value(&cursor);
        if (!value.data)
            return;
        row_key_append(&source->row_key, i, value);
    }
    warmup_append_key(source->keys, source->plan->resolved_prefix, buffer_bytes(&source->row_key));
    if (buffer_size(source->keys) > MAX_KEY_LIST_SIZE)
        fail_query(source, "only its first 256MB of keys are warmed");
}

static void on_message(void *owner, const struct message *message)
{
    struct warmup_key_source *source = owner;
    struct cursor cursor = cursor_from_bytes(message->body);
    if (message->type == PqMsg_DataRow)
        handle_row(source, message->body);
    else if (message->type == PqMsg_NoData ||
             (message->type == PqMsg_RowDescription &&
              cursor_read_u16(&cursor) != source->plan->resolved_prefix->key_column_count))
        fail_query(source, "it must return the key's columns, in their order");
    else if (message->type == PqMsg_ErrorResponse)
        fail_query(source, wire_get_error_field(message->body, ERROR_FIELD_MESSAGE));
    else if (message->type == PqMsg_ReadyForQuery)
        stop_query(source);
}

static void on_failed(void *source, enum role_connection_failure, const char *reason)
{
    fail_query(source, reason);
}

static void on_opened(void *owner)
{
    struct warmup_key_source *source = owner;
    const struct cache_plan *plan = source->plan;
    struct buffer *out = role_connection_get_output(source->connection);
    struct buffer sql = {};
    table_add_search_path(&sql, plan->resolved_prefix->table);
    wire_add_unnamed_query(out, buffer_string(&sql), nullptr, 0);
    buffer_clear(&sql);
    buffer_add_text(&sql, "SET ROLE ");
    buffer_add_quoted(&sql, '"', bytes_from_string(plan->context->role));
    wire_add_unnamed_query(out, buffer_string(&sql), nullptr, 0);
    buffer_free(&sql);

    wire_add_parse(out, &(struct wire_parse){
                            .sql = bytes_from_string(plan->resolved_prefix->prefix->warm_query)});
    wire_add_bind_message(out, &(struct wire_bind){});
    wire_add_target(out, PqMsg_Describe, TARGET_PORTAL, "");
    wire_add_execute(out, "");
    wire_add_empty_message(out, PqMsg_Sync);
    role_connection_flush(source->connection);
}

struct warmup_key_source *
warmup_key_source_new(const struct role_connection_environment *environment)
{
    static const struct role_connection_callbacks callbacks = {
        .on_opened = on_opened, .on_message = on_message, .on_failed = on_failed};
    struct warmup_key_source *source = memory_new(sizeof *source);
    source->connection = role_connection_new(environment, "seawall warm-up", &callbacks, source);
    return source;
}

bool warmup_key_source_start(struct warmup_key_source *source, struct buffer *keys,
                             const struct cache_plan *plan)
{
    const struct prefix *prefix = plan->resolved_prefix->prefix;
    if (prefix->warm_query && source->keys)
        return false;
    for (size_t i = 0; i < prefix->warm_keys.count; i++)
        warmup_append_key(keys, plan->resolved_prefix,
                          bytes_from_string(prefix->warm_keys.items[i]));
    if (!prefix->warm_query)
        return true;
    source->plan = cache_plan_retain(plan);
    source->keys = keys;
    role_connection_open(source->connection, plan->catalog->config, plan->catalog->database,
                         plan->context->login);
    return true;
}
