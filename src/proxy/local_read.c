#include "proxy/local_read.h"

#include "protocol/messages.h"
#include "proxy/local_reply.h"

#include <assert.h>

/* Whether another session context is unlikely to make the statement cacheable. */
static bool is_independent_of_context(enum relay_reason reason)
{
    return reason == RELAY_KEY || reason == RELAY_UNSTEADY || reason == RELAY_COLUMN;
}

enum step local_read_ensure_plan(struct message_context *context, bool has_non_ascii)
{
    struct session *session = context->session;
    const struct context_tracker *tracker = &session->context_tracker;
    if (tracker->context) {
        context->plan = statement_cache_get_plan(&session->proxy_worker->workspace.statement_cache,
                                                 context->info, tracker->context, context->catalog);
        /* Relaying is always correct, so a stale context can be enough to decide on it. */
        enum relay_reason reason = context->plan->reason;
        if (reason != RELAY_NONE && (context_tracker_is_current(tracker, context->catalog) ||
                                     is_independent_of_context(reason)))
            return message_context_relay(context, reason);
    }
    if (session->transaction.state == DEFERRED_FAILED)
        return message_context_relay(context, RELAY_TRANSACTION);
    enum step step = message_context_ensure_idle_server(context);
    if (step != STEP_DONE || (step = message_context_ensure_session_context(context)) != STEP_DONE)
        return step;
    assert(tracker->context);
    /* Relaying sends the BEGIN, which starts the server's timer. */
    if (session->transaction.state == DEFERRED_OPEN && tracker->context->transaction_timeout > 0)
        return message_context_relay(context, RELAY_TRANSACTION);
    if (has_non_ascii && !tracker->context->is_utf8)
        return message_context_relay(context, RELAY_CONTEXT);
    return STEP_DONE;
}

enum step local_read_look_up(struct message_context *context, const struct request *request)
{
    struct session *session = context->session;
    struct lookup_result result;
    switch (cache_read(&session->cache_client, request, &result)) {
    case LOOKUP_ENTRY:
        if (result.message)
            wire_add_error(context->out, &(struct wire_error){.severity = "NOTICE",
                                                              .sqlstate = "01000",
                                                              .message = result.message});
        context->entry = result.entry;
        return STEP_DONE;
    case LOOKUP_WAIT:
        session_set_state(session, SESSION_AWAITING_CACHE);
        return STEP_WAIT;
    case LOOKUP_REPLAN:
        return STEP_WAIT;
    case LOOKUP_RELAY:
        return message_context_relay(context, result.reason);
    default:
        local_reply_send_error(session, context->message, result.sqlstate, result.message);
        return STEP_WAIT;
    }
}

enum step local_read_look_up_description(struct message_context *context,
                                         const struct prepared_statement *statement,
                                         struct bytes parameter_types)
{
    struct request request = {
        .kind = REQUEST_DESCRIBE,
        .plan = context->plan,
        .arguments = {.literals = buffer_bytes(&statement->literals), .types = parameter_types},
    };
    return local_read_look_up(context, &request);
}

void local_read_store_description(const struct message_context *context,
                                  struct prepared_statement *statement)
{
    prepared_statement_set_description(statement, entry_get_reply(context->entry),
                                       context->entry->description_size);
    statement->validated_plan = context->plan->digest;
}

static bool has_same_parse_settings(const struct prepared_statement *statement,
                                    const struct session_context *session_context)
{
    return statement->parse_context && digest_equal(&statement->parse_context->settings_digest,
                                                    &session_context->settings_digest);
}

enum step local_read_validate_statement(struct message_context *context,
                                        struct prepared_statement *statement)
{
    struct session *session = context->session;
    enum step step = local_read_ensure_plan(context, statement->has_non_ascii);
    if (step != STEP_DONE)
        return step;
    if (!prepared_statement_has_description(statement))
        return message_context_relay(context, statement->relay_reason != RELAY_NONE
                                                  ? statement->relay_reason
                                                  : RELAY_PROTOCOL);
    if (statement->depends_on_parse_settings &&
        !has_same_parse_settings(statement, session->context_tracker.context))
        return message_context_relay(context, RELAY_CONTEXT);
    if (digest_equal(&statement->validated_plan, &context->plan->digest))
        return STEP_DONE;

    bool is_observed = statement->unobserved_batch != session->batch.number;
    step = local_read_look_up_description(
        context, statement,
        is_observed ? prepared_statement_get_parameter_types(statement) : statement->parse.types);
    if (step != STEP_DONE)
        return step;
    struct bytes columns = bytes_skip(entry_get_reply(context->entry),
                                      context->entry->description_size + WIRE_HEADER_SIZE);
    if (is_observed && !wire_columns_match(columns, prepared_statement_get_columns(statement)))
        return message_context_relay(context, RELAY_COLUMN);
    local_read_store_description(context, statement);
    return STEP_DONE;
}
