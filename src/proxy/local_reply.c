#include "proxy/local_reply.h"

#include "protocol/message_types.h"
#include "protocol/messages.h"

#include <assert.h>

void local_reply_finish_batch(struct session *session)
{
    struct deferred_transaction *transaction = &session->transaction;
    struct buffer *out = session_get_output(session);
    if (!deferred_transaction_is_active(transaction)) {
        deferred_transaction_release_notifications(transaction, out);
        session_end_transaction(session);
    }
    wire_add_ready_for_query(out, deferred_transaction_get_status(transaction));
    sync_batch_set_state(&session->batch, BATCH_NONE);
    session->batch.number++;
    session->client.is_flush_due = true;
}

void local_reply_send_error(struct session *session, const struct message *message,
                            const char *sqlstate, const char *text)
{
    wire_add_error(
        session_get_output(session),
        &(struct wire_error){.severity = "ERROR", .sqlstate = sqlstate, .message = text});
    portal_close(&session->portal);
    deferred_transaction_fail(&session->transaction);
    sync_batch_set_state(&session->batch, BATCH_FAILED);
    session->client.is_flush_due = true;
    if (message->type == PqMsg_Query || prepared_statement_is_unnamed(session->current.statement))
        statement_registry_drop_unnamed_locally(&session->statements);
    if (message->type == PqMsg_Query)
        local_reply_finish_batch(session);
    session_discard_message(session, message);
}

void local_reply_cancel_message(struct session *session, const char *text)
{
    /* A message stays at the head of the input until it has been handled. */
    const struct buffer *in = &session->client.stream->in;
    struct message message;
    enum wire_peek_status peek = wire_peek(buffer_bytes(in), &message);
    assert(peek == WIRE_PARTIAL || peek == WIRE_COMPLETE);
    cache_client_abort(&session->cache_client);
    local_reply_send_error(session, &message, SQLSTATE_QUERY_CANCELED, text);
    session->client.seen_input_size = buffer_size(in);
}
