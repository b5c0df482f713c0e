#include "proxy/message_context.h"

#include "protocol/message_types.h"
#include "proxy/internal_query.h"

enum step message_context_ensure_idle_server(struct message_context *context)
{
    const struct server_connection *server = context->session->server;
    if (server_connection_is_idle(server))
        return STEP_DONE;
    if (server->state != SERVER_SYNCED || server->is_copying_in)
        return message_context_relay(context, server->transaction_status == TRANSACTION_STATUS_IDLE
                                                  ? RELAY_PROTOCOL
                                                  : RELAY_TRANSACTION);
    if (server_connection_is_in_transaction(server))
        return message_context_relay(context, RELAY_TRANSACTION);
    /* The outstanding replies will arrive without further input, so waiting cannot deadlock. */
    return session_await_server(context->session);
}

enum step message_context_ensure_session_context(struct message_context *context)
{
    struct session *session = context->session;
    const struct context_tracker *tracker = &session->context_tracker;
    if (context_tracker_is_current(tracker, context->catalog))
        return tracker->context ? STEP_DONE : message_context_relay(context, RELAY_CONTEXT);
    internal_query_fetch_context(session, context->catalog);
    return session_await_server(session);
}
