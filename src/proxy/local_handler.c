#include "proxy/local_handler.h"

#include "protocol/message_types.h"
#include "proxy/extended_query.h"
#include "proxy/local_reply.h"
#include "proxy/message_context.h"
#include "proxy/simple_query.h"
#include "stats/counters.h"

static enum step open_batch_if_done(struct session *session, enum step step)
{
    if (step == STEP_DONE)
        sync_batch_set_state(&session->batch, BATCH_OPEN);
    return step;
}

static enum step dispatch_message(struct message_context *context)
{
    struct session *session = context->session;
    bool has_body = context->message->body.size > 0;
    switch (context->message->type) {
    case PqMsg_Query:
        return simple_query_handle(context);
    case PqMsg_Parse:
        return open_batch_if_done(session, extended_query_handle_parse(context));
    case PqMsg_Bind:
        return open_batch_if_done(session, extended_query_handle_bind(context));
    case PqMsg_Describe:
        return open_batch_if_done(session, extended_query_handle_describe(context));
    case PqMsg_Execute:
        return open_batch_if_done(session, extended_query_handle_execute(context));
    case PqMsg_Close:
        return open_batch_if_done(session, extended_query_handle_close(context));
    case PqMsg_Sync:
        /* Drivers send a lone Sync as a liveness check, which must reach the server. */
        if (session->batch.state == BATCH_NONE || has_body)
            return STEP_RELAY;
        local_reply_finish_batch(session);
        return STEP_DONE;
    case PqMsg_Flush:
        session->client.is_flush_due = true;
        return server_connection_is_idle(session->server) && !has_body ? STEP_DONE : STEP_RELAY;
    default:
        return STEP_RELAY;
    }
}

/* A session of another database is relayed without tracking. Only its changes to roles and
 * databases matter, and their command tags identify them. */
static void check_database(struct session *session, const struct catalog *catalog)
{
    if (strncmp(session->client.database, catalog->database, MAX_IDENTIFIER_LENGTH) == 0) {
        session->is_database_checked = true;
        return;
    }
    session->uncacheable_reason = RELAY_DATABASE;
    /* Tracking continues until the queue is empty, since it may hold injected requests. */
    if (server_connection_count_requests(session->server) == 0) {
        server_connection_stop_tracking(session->server);
        session->is_database_checked = true;
    }
}

static void analyse_parse(const struct message_context *context, bool is_complete)
{
    struct session *session = context->session;
    if (session->current.statement)
        prepared_statement_refresh(session->current.statement, context->catalog);
    else if (!server_connection_is_untracked(session->server))
        session->current.statement =
            prepared_statement_new(&session->proxy_worker->workspace, context->message->body,
                                   is_complete, context->catalog);
}

static void count_relayed_statement(const struct message_context *context)
{
    bool has_prefix = context->plan && context->plan->reason == RELAY_NONE;
    context->session->relayed_count++;
    counters_add_relayed(has_prefix ? context->plan->resolved_prefix->counters : nullptr,
                         context->relay_reason);
    if (context->info) {
        context->info->relayed_count++;
        if (context->info->kind == STATEMENT_KIND_READ)
            context->info->reason = context->relay_reason;
    }
}

/* Returns why no message can be answered locally now, or RELAY_NONE. */
static enum relay_reason find_relay_reason(const struct message_context *context, bool is_complete)
{
    const struct session *session = context->session;
    if (server_connection_is_untracked(session->server))
        return session->uncacheable_reason != RELAY_NONE ? session->uncacheable_reason
                                                         : RELAY_PROTOCOL;
    if (!is_complete)
        return RELAY_OVERSIZED;
    return context->catalog ? RELAY_NONE : RELAY_NO_CATALOG;
}

enum step local_handler_handle_message(struct session *session, const struct message *message)
{
    if (session->batch.state == BATCH_FAILED && message->type != PqMsg_Terminate) {
        if (message->type == PqMsg_Sync)
            local_reply_finish_batch(session);
        return STEP_DONE;
    }
    struct message_context context = {.session = session,
                                      .message = message,
                                      .catalog = session_get_catalog(session),
                                      .out = session_get_output(session)};
    bool is_complete = message->body.size + WIRE_HEADER_SIZE == message->size;
    if (context.catalog && !session->is_database_checked)
        check_database(session, context.catalog);
    session->current.effects = EFFECT_ANY;
    if (message->type == PqMsg_Parse)
        analyse_parse(&context, is_complete);

    enum relay_reason reason = find_relay_reason(&context, is_complete);
    enum step step =
        reason == RELAY_NONE ? dispatch_message(&context) : message_context_relay(&context, reason);
    if (step == STEP_RELAY && (message->type == PqMsg_Query || message->type == PqMsg_Bind))
        count_relayed_statement(&context);
    return step;
}
