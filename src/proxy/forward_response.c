#include "proxy/forward_response.h"

#include "base/memory.h"
#include "protocol/message_types.h"
#include "protocol/messages.h"
#include "proxy/internal_query.h"
#include "proxy/internal_reply.h"
#include "proxy/session_timers.h"

/* Matches the tags of INSERT, UPDATE, DELETE and MERGE. A few others match too, which costs only an
 * unnecessary barrier. */
static bool may_be_write_tag(const char *tag)
{
    return strchr("IUDM", *tag) && strchr(tag, ' ');
}

static void remove_named_statements(struct statement_registry *statements, bool has_unknown_names)
{
    statement_registry_remove_all_named(statements);
    statements->has_unknown_names = has_unknown_names;
}

/* `request` may be nullptr. */
static void record_command_tag(struct session *session, const struct outstanding_request *request,
                               struct bytes body)
{
    struct statement_registry *statements = &session->statements;
    struct cursor cursor = cursor_from_bytes(body);
    const char *tag = cursor_read_string(&cursor).data;
    if (tag[0] == 'S' && tag[1] == 'E') /* SELECT and SET, the common cases */
        return;
    /* User code may have prepared a write under the name of a read. */
    if (statements->needs_reconcile && may_be_write_tag(tag))
        session->commit_wait.effects |= EFFECT_ROWS;
    if (strcmp(tag, "DEALLOCATE") == 0) {
        if (request && request->type != PqMsg_Close && request->statement_name)
            statement_registry_remove(statements, bytes_from_string(request->statement_name));
        else
            remove_named_statements(statements, true);
    } else if (strcmp(tag, "DEALLOCATE ALL") == 0 || strcmp(tag, "DISCARD ALL") == 0) {
        remove_named_statements(statements, false);
    } else if (strcmp(tag, "PREPARE") == 0) {
        statements->has_unknown_names = true;
    } else if (!session_is_in_cached_database(session) &&
               (strstr(tag, " ROLE") || strstr(tag, " DATABASE"))) {
        session->commit_wait.effects |= EFFECT_CATALOG;
    }
}

static void register_cancel_key(struct session *session, struct bytes key)
{
    struct client_connection *client = &session->client;
    if (client->cancel_key.data)
        return;
    client->cancel_key = (struct bytes){memory_copy(key.data, key.size), key.size};
    map_put(&session->proxy_worker->sessions_by_cancel_key, client->cancel_key, session);
}

static void record_parse_result(struct session *session, const struct outstanding_request *request,
                                const struct message *reply)
{
    struct prepared_statement *statement = request->statement;
    bool was_deferred = request->action == REPLY_FORWARD_ERROR;
    if (reply->type == PqMsg_ParseComplete) {
        /* The server's description has not been compared with the cached one. */
        if (was_deferred && prepared_statement_get_kind(statement) == STATEMENT_KIND_READ)
            buffer_clear(&statement->description);
        statement_registry_add(&session->statements, statement, PREPARE_CONFIRMED);
    } else if (reply->type == PqMsg_ErrorResponse && prepared_statement_is_unnamed(statement) &&
               !(was_deferred && reply_is_cancellation(reply))) {
        statement_registry_remove(&session->statements, UNNAMED);
    }
}

/* `request` is nullptr if none is outstanding. */
static void record_reply(struct session *session, const struct outstanding_request *request,
                         const struct message *reply)
{
    char request_type = request ? request->type : '\0';
    if (reply->type == PqMsg_ErrorResponse)
        context_tracker_record_error(&session->context_tracker);
    if (reply->type == PqMsg_CommandComplete)
        record_command_tag(session, request, reply->body);
    else if (reply->type == PqMsg_BackendKeyData)
        register_cancel_key(session, reply->body);
    else if (request_type == PqMsg_Parse && request->statement)
        record_parse_result(session, request, reply);
    else if (reply->type == PqMsg_CloseComplete && request_type == PqMsg_Close &&
             request->statement_name)
        statement_registry_remove(&session->statements, bytes_from_string(request->statement_name));
    else if (reply->type == PqMsg_ReadyForQuery && request_type == PqMsg_Query)
        statement_registry_remove(&session->statements, UNNAMED);
}

/* Call after server_connection_process_reply. */
static void record_ready(struct session *session)
{
    const struct server_connection *server = session->server;
    bool is_idle = server_connection_is_idle(server);
    context_tracker_record_ready(&session->context_tracker, server->transaction_status);
    session_timers_record_ready(session);
    if (is_idle || (server->transaction_status == TRANSACTION_STATUS_IDLE &&
                    !session_is_in_cached_database(session)))
        session->commit_wait.effects = 0;
    if (is_idle && portal_has_placeholder(&session->portal))
        portal_close(&session->portal);
    if (cancel_recovery_record_ready(&session->recovery, server))
        internal_query_clean_up(session);
}

/* Completes the replay of a deferred transaction. Returns true if it has sent the client a
 * ReadyForQuery with another status, which replaces the server's. */
static bool reconcile_transaction_status(struct session *session, char server_status,
                                         bool is_forwarded)
{
    struct deferred_transaction *transaction = &session->transaction;
    if (transaction->state == DEFERRED_FAILED && server_status == TRANSACTION_STATUS_FAILED) {
        session_end_transaction(session);
        sync_batch_set_state(&session->batch, BATCH_NONE);
    }
    char client_status = deferred_transaction_finish_replay(transaction, server_status);
    if (!is_forwarded)
        return false;
    if (client_status == TRANSACTION_STATUS_IDLE)
        deferred_transaction_release_notifications(transaction, session_get_output(session));
    if (client_status != server_status)
        wire_add_ready_for_query(session_get_output(session), client_status);
    return client_status != server_status;
}

/* Returns whether the bytes of `reply` are to be sent to the client. */
static bool handle_reply(struct session *session, const struct message *reply, bool is_forwarded)
{
    struct server_connection *server = session->server;
    const struct outstanding_request *request = server_connection_peek(server);
    char status = reply->body.size > 0 ? reply->body.data[0] : '\0';
    bool is_sent = true;
    if (reply->type == PqMsg_ReadyForQuery)
        is_sent = !reconcile_transaction_status(session, status, is_forwarded);
    if (reply->type == PqMsg_NotificationResponse &&
        deferred_transaction_withhold_notification(&session->transaction, reply_get_bytes(reply),
                                                   session_get_output(session)))
        is_sent = false;
    else if (request && !is_forwarded)
        is_sent = internal_reply_handle(session, request, reply);
    else
        session->client.is_flush_due = true;

    record_reply(session, request, reply);
    server_connection_process_reply(server, reply->type, status);
    if (session->client.request_transfer.remaining_size == 0)
        cancel_recovery_send_due_sync(&session->recovery, server);
    if (reply->type == PqMsg_ReadyForQuery)
        record_ready(session);
    return is_sent;
}

static bool is_row_data(char type)
{
    return type == PqMsg_DataRow || type == PqMsg_CopyData;
}

/* Returns the total size of the consecutive rows that start in `input`. */
static size_t measure_rows(struct bytes input)
{
    size_t size = 0;
    struct message message;
    while (size < input.size && wire_peek(bytes_skip(input, size), &message) >= WIRE_PARTIAL &&
           is_row_data(message.type))
        size += message.size;
    return size;
}

static bool is_streamable(const struct message *reply)
{
    return reply->size > MAX_BUFFERED_MESSAGE_SIZE &&
           (reply->type == PqMsg_NoticeResponse || reply->type == PqMsg_ErrorResponse ||
            reply->type == PqMsg_FunctionCallResponse);
}

/* Handles the next reply and starts its transfer. Returns false if it has to wait. */
static bool begin_reply(struct session *session)
{
    struct server_connection *server = session->server;
    struct bytes input = buffer_bytes(&server->stream->in);
    struct message reply;
    enum wire_peek_status peek = wire_peek(input, &reply);
    if (peek == WIRE_MALFORMED)
        session_close(session, "PostgreSQL sent a malformed message");
    if (peek != WIRE_PARTIAL && peek != WIRE_COMPLETE)
        return false;

    const struct outstanding_request *request = server_connection_peek(server);
    bool is_forwarded =
        request ? request->action == REPLY_FORWARD : server_connection_is_untracked(server);
    /* Rows change no state, so consecutive ones are transferred as one message. */
    if (is_forwarded && is_row_data(reply.type)) {
        server->reply_transfer = (struct message_transfer){.remaining_size = measure_rows(input)};
        return true;
    }
    /* Only a forwarded reply is streamed, since no local answer can be written in the meantime. */
    if (peek == WIRE_PARTIAL && !(is_forwarded && is_streamable(&reply)))
        return false;
    if (commit_wait_delay_reply(&session->commit_wait, &reply, input.size,
                                session_is_in_cached_database(session)))
        return false;
    bool is_sent = handle_reply(session, &reply, is_forwarded);
    server->reply_transfer = (struct message_transfer){reply.size, .is_discarded = !is_sent};
    return true;
}

bool forward_responses(struct session *session)
{
    struct server_connection *server = session->server;
    struct buffer *in = &server->stream->in;
    struct buffer *out = session_get_output(session);
    bool was_flush_due = session->client.is_flush_due;
    while (buffer_size(in) > 0 && !commit_wait_is_waiting(&session->commit_wait) &&
           session->state != SESSION_CLOSING) {
        if (buffer_size(out) >= OUTPUT_HIGH_WATER_MARK)
            return true;
        if (server->reply_transfer.remaining_size == 0 && !begin_reply(session))
            break;
        commit_wait_consume(&session->commit_wait,
                            message_transfer_continue(&server->reply_transfer, in, out));
    }
    /* The replies before a delayed one are sent together with it, in one write. */
    if (commit_wait_is_waiting(&session->commit_wait))
        session->client.is_flush_due = was_flush_due;
    return false;
}
