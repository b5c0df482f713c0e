#include "loader/load_batch.h"

#include "base/memory.h"
#include "protocol/message_types.h"
#include "protocol/messages.h"
#include "sql/lexer.h"

#include <stdio.h>

static constexpr unsigned MAX_PREPARED_LOADS = 256;
static constexpr size_t MAX_RETAINED_REPLY_CAPACITY = 64 * 1024;

struct prepared_load {
    struct bytes key;
    char name[16];
};

static void free_prepared_load(void *prepared)
{
    if (prepared)
        free((char *)((struct prepared_load *)prepared)->key.data);
    free(prepared);
}

static void encode_parse(struct buffer *out, const struct request *request, const char *name)
{
    struct buffer sql = {};
    lexer_restore_literals(&sql, bytes_from_string(request->plan->sql),
                           request->arguments.literals);
    wire_add_parse(out, &(struct wire_parse){bytes_from_string(name), buffer_bytes(&sql),
                                             request->arguments.types});
    buffer_free(&sql);
}

/* Returns the statement's name. SQL with a row key as a literal is not reused, so it is unnamed. */
static const char *ensure_prepared(struct load_batch *batch, struct buffer *out,
                                   const struct request *request)
{
    if (request->kind == REQUEST_QUERY || request->plan->key_literals.count > 0) {
        encode_parse(out, request, "");
        return "";
    }
    struct request statement = *request;
    statement.arguments.formats = statement.arguments.parameters = statement.result_formats =
        bytes_from_string("");
    static thread_local struct buffer key;
    request_build_cache_key(&key, &statement);
    batch->prepared_load = map_get(&batch->prepared_loads, buffer_bytes(&key));
    if (batch->prepared_load)
        return batch->prepared_load->name;

    /* Names are reused in rotation, each after a Close, which bounds the server's memory. */
    if (batch->prepare_count == MAX_PREPARED_LOADS) {
        map_clear(&batch->prepared_loads, free_prepared_load);
        batch->prepare_count = 0;
    }
    struct prepared_load *prepared = batch->prepared_load = memory_new(sizeof *prepared);
    prepared->key = (struct bytes){memory_copy(key.data, key.end), key.end};
    snprintf(prepared->name, sizeof prepared->name, "load%u", ++batch->prepare_count);
    map_put(&batch->prepared_loads, prepared->key, prepared);
    wire_add_target(out, PqMsg_Close, TARGET_STATEMENT, prepared->name);
    encode_parse(out, request, prepared->name);
    return prepared->name;
}

bool load_batch_has_settings(const struct load_batch *batch, const struct cache_plan *plan)
{
    return digest_equal(&batch->settings, &plan->context->settings_digest) &&
           batch->allows_views == resolved_prefix_has_view(plan->resolved_prefix);
}

static void apply_context(struct load_batch *batch, struct buffer *out,
                          const struct cache_plan *plan)
{
    if (load_batch_has_settings(batch, plan))
        return;
    bool is_first = digest_equal(&batch->settings, &(struct digest){});
    batch->settings = plan->context->settings_digest;
    batch->allows_views = resolved_prefix_has_view(plan->resolved_prefix);
    const struct bytes parameters[] = {
        plan->context->text, {(const char *)&is_first, 1}, {(const char *)&batch->allows_views, 1}};
    wire_add_unnamed_query(out, session_context_apply_sql, parameters, COUNT_OF(parameters));
    buffer_add_byte(&batch->steps, STEP_APPLY_CONTEXT);
}

/* The Bind repeats the client's own formats, so the rows are the bytes that the client expects. */
static void encode_execution(struct load_batch *batch, struct buffer *out,
                             const struct request *request)
{
    wire_add_bind_message(out,
                          &(struct wire_bind){
                              .portal = bytes_from_string(""),
                              .statement = bytes_from_string(ensure_prepared(batch, out, request)),
                              .parameter_formats = request->arguments.formats,
                              .parameter_count = arguments_count_types(&request->arguments),
                              .parameters = request->arguments.parameters,
                              .result_formats = request->result_formats,
                          });
    wire_add_target(out, PqMsg_Describe, TARGET_PORTAL, "");
    wire_add_execute(out, "");
    buffer_add_byte(&batch->steps, STEP_ROWS);
    if (request->plan->partition_check_sql) {
        wire_add_unnamed_query(out, request->plan->partition_check_sql, nullptr, 0);
        buffer_add_byte(&batch->steps, STEP_PARTITION_CHECK);
    }
}

void load_batch_encode_last(struct load_batch *batch, struct buffer *out)
{
    const struct request *request = &batch->fetches[batch->fetch_count - 1]->owned->request;
    apply_context(batch, out, request->plan);
    if (request->kind == REQUEST_DESCRIBE) {
        encode_parse(out, request, "");
        wire_add_target(out, PqMsg_Describe, TARGET_STATEMENT, "");
        buffer_add_byte(&batch->steps, STEP_DESCRIBE);
    } else {
        encode_execution(batch, out, request);
    }
    buffer_add_byte(&batch->steps, STEP_END_OF_LOAD);
}

void load_batch_forget_session_changes(struct load_batch *batch)
{
    batch->settings = (struct digest){};
    if (batch->prepared_load)
        free_prepared_load(map_remove(&batch->prepared_loads, batch->prepared_load->key));
    batch->prepared_load = nullptr;
}

void load_batch_clear(struct load_batch *batch)
{
    batch->fetch_count = batch->entry_count = batch->description_size = batch->row_count = 0;
    batch->outcome = LOAD_DONE;
    batch->is_catalog_outdated = false;
    batch->prepared_load = nullptr;
    buffer_clear(&batch->steps);
    buffer_clear(&batch->reply);
    if (batch->reply.capacity > MAX_RETAINED_REPLY_CAPACITY)
        buffer_free(&batch->reply);
}

void load_batch_reset(struct load_batch *batch)
{
    map_clear(&batch->prepared_loads, free_prepared_load);
    buffer_free(&batch->steps);
    buffer_free(&batch->reply);
    *batch = (struct load_batch){};
}
