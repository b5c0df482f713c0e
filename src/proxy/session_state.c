#include "proxy/session_state.h"

#include "invalidation/database_state.h"
#include "protocol/messages.h"

#include <assert.h>
#include <stdlib.h>

void session_set_state(struct session *session, enum session_state state)
{
    assert(session->state != SESSION_CLOSING || state == SESSION_CLOSING);
    assert(session->state != SESSION_HALF_CLOSED || state == SESSION_CLOSING);
    assert(state != SESSION_AWAITING_CACHE || session->context_tracker.context);
    session->state = state;
}

enum step session_await_server(struct session *session)
{
    session_set_state(session, SESSION_AWAITING_SERVER);
    return STEP_WAIT;
}

static void reset_current_message(struct session *session)
{
    prepared_statement_release(session->current.statement);
    free(session->current.deallocated_name);
    session->current = (struct current_message){};
    if (cache_client_is_waiting(&session->cache_client))
        cache_client_cancel(&session->cache_client);
    if (session->timers.read_timer)
        event_del(session->timers.read_timer);
}

void session_close(struct session *session, const char *reason)
{
    reset_current_message(session);
    session_set_state(session, SESSION_CLOSING);
    if (!session->close_reason)
        session->close_reason = reason;
}

void session_close_with_error(struct session *session, const char *sqlstate, const char *message)
{
    /* The error must not be inserted into a reply that is partly sent. */
    if (!session->server || session->server->reply_transfer.remaining_size == 0)
        wire_add_error(
            session_get_output(session),
            &(struct wire_error){.severity = "FATAL", .sqlstate = sqlstate, .message = message});
    session_close(session, message);
}

void session_continue_transfer(struct session *session)
{
    struct message_transfer *transfer = &session->client.request_transfer;
    struct buffer *in = &session->client.stream->in;
    if (transfer->is_discarded) {
        message_transfer_continue(transfer, in, nullptr);
        return;
    }
    message_transfer_continue(transfer, in, &session->server->stream->out);
    if (transfer->remaining_size == 0)
        cancel_recovery_send_due_sync(&session->recovery, session->server);
}

static void consume_message(struct session *session, struct message_transfer transfer)
{
    session->client.request_transfer = transfer;
    session_continue_transfer(session);
    reset_current_message(session);
}

void session_discard_message(struct session *session, const struct message *message)
{
    consume_message(session, (struct message_transfer){message->size, .is_discarded = true});
}

void session_send_message(struct session *session, const struct message *message)
{
    consume_message(session, (struct message_transfer){message->size, .is_discarded = false});
}

void session_end_transaction(struct session *session)
{
    deferred_transaction_end(&session->transaction);
    portal_close(&session->portal);
}

const struct catalog *session_get_catalog(const struct session *session)
{
    const struct database_state *state = database_get_state(session->cache_client.thread->database);
    return state ? state->catalog : nullptr;
}
