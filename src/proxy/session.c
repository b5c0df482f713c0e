#include "proxy/session.h"

#include "base/clock.h"
#include "base/log.h"
#include "base/memory.h"
#include "protocol/message_types.h"
#include "proxy/forward_request.h"
#include "proxy/forward_response.h"
#include "proxy/local_handler.h"
#include "proxy/local_reply.h"
#include "proxy/session_timers.h"

#include <assert.h>

constexpr size_t MAX_OUTSTANDING_REQUESTS = 16384;
/* The server's input is read up to this size while its replies cannot be forwarded. */
constexpr size_t MAX_READ_AHEAD = 64 * 1024;

#define CANCEL_MESSAGE "canceling statement due to user request"

static void release_server(struct session *session)
{
    commit_wait_cancel(&session->commit_wait);
    server_connection_free(session->server);
    session->server = nullptr;
}

static void free_session(struct session *session)
{
    assert(session->state == SESSION_CLOSING && !session->server);
    struct client_connection *client = &session->client;
    struct map *sessions_by_cancel_key = &session->proxy_worker->sessions_by_cancel_key;
    if (client->cancel_key.data && map_get(sessions_by_cancel_key, client->cancel_key) == session)
        map_remove(sessions_by_cancel_key, client->cancel_key);
    LIST_REMOVE(session, list_entry);
    cache_client_cancel(&session->cache_client);
    session_timers_free(&session->timers);
    deferred_transaction_free(&session->transaction);
    portal_free(&session->portal);
    statement_registry_free(&session->statements);
    context_tracker_free(&session->context_tracker);
    stream_free(client->stream);
    worker_client_detach(&session->worker_client);
    free((char *)client->cancel_key.data);
    free(client->label);
    free(client->database);
    free(client->address);
    free(session->bound_deallocated_name);
    free(session);
}

static bool is_output_full(const struct stream *stream)
{
    return buffer_size(&stream->out) >= OUTPUT_HIGH_WATER_MARK;
}

static bool is_cancellable(char type)
{
    return type == PqMsg_Query || type == PqMsg_Parse || type == PqMsg_Bind ||
           type == PqMsg_Describe || type == PqMsg_Execute;
}

static void handle_message(struct session *session, const struct message *message)
{
    if (cancel_recovery_blocks_requests(&session->recovery, session->server)) {
        session_await_server(session);
        return;
    }
    if (session->current.is_cancelled && server_connection_is_idle(session->server) &&
        is_cancellable(message->type)) {
        local_reply_cancel_message(session, CANCEL_MESSAGE);
        return;
    }
    enum step step =
        session->current.is_relayed ? STEP_RELAY : local_handler_handle_message(session, message);
    if (step == STEP_DONE)
        session_discard_message(session, message);
    else if (step == STEP_RELAY)
        forward_request(session, message);
}

/* Handles the next message, or the next part of one. Returns false if more input is needed. */
static bool process_input(struct session *session)
{
    if (session->client.request_transfer.remaining_size > 0) {
        session_continue_transfer(session);
        return true;
    }
    struct bytes input = buffer_bytes(&session->client.stream->in);
    struct message message;
    enum wire_peek_status peek = wire_peek(input, &message);
    if (peek == WIRE_NO_HEADER || (peek == WIRE_PARTIAL && message.type != PqMsg_CopyData &&
                                   input.size < MAX_BUFFERED_MESSAGE_SIZE))
        return false;
    if (peek == WIRE_MALFORMED)
        session_close_with_error(session, "08P01", "invalid message length");
    else
        handle_message(session, &message);
    return true;
}

/* Returns true if it stopped because an output buffer is full. */
static bool process_requests(struct session *session)
{
    const struct server_connection *server = session->server;
    const struct stream *client = session->client.stream;
    if (session->state == SESSION_AWAITING_SERVER &&
        (server_connection_count_requests(server) == 0 || server->is_copying_in))
        session_set_state(session, SESSION_RUNNING);
    while (session->state == SESSION_RUNNING && buffer_size(&client->in) > 0 &&
           server_connection_count_requests(server) < MAX_OUTSTANDING_REQUESTS) {
        if (is_output_full(server->stream) ||
            (is_output_full(client) && server_connection_is_idle(server)))
            return true;
        if (!process_input(session))
            break;
    }
    return false;
}

/* While the session waits, a partial reply stays buffered unless the client has asked for it. */
static void flush_output(struct session *session)
{
    struct client_connection *client = &session->client;
    bool is_waiting = session->state == SESSION_AWAITING_CACHE ||
                      session->state == SESSION_AWAITING_SERVER ||
                      commit_wait_is_waiting(&session->commit_wait);
    stream_flush(session->server->stream);
    if (!is_waiting || client->is_flush_due || is_output_full(client->stream))
        stream_flush(client->stream);
    client->is_flush_due = false;
}

/* Which input is left unprocessed because an output buffer is full. */
struct backpressure {
    bool blocks_replies;
    bool blocks_requests;
};

static struct backpressure exchange_messages(struct session *session)
{
    struct stream *client = session->client.stream;
    struct stream *server = session->server->stream;
    if (buffer_size(&client->in) != session->client.seen_input_size)
        cache_client_record_input(&session->cache_client);
    cache_begin_read();
    stream_prepare_output(client);
    stream_prepare_output(server);
    struct backpressure pressure;
    do {
        pressure.blocks_replies = forward_responses(session);
        pressure.blocks_requests = process_requests(session);
        flush_output(session);
    } while (!is_output_full(client) &&
             (pressure.blocks_replies || (pressure.blocks_requests && !is_output_full(server))));
    portal_retain_entry(&session->portal);
    cache_end_read(session->cache_client.thread);
    session->client.seen_input_size = buffer_size(&client->in);
    if (session->client.seen_input_size == 0)
        cache_client_cancel_prefetches(&session->cache_client);
    return pressure;
}

static bool is_between_transactions(const struct session *session)
{
    const struct server_connection *server = session->server;
    bool is_server_idle =
        server_connection_is_untracked(server)
            ? server->transaction_status == TRANSACTION_STATUS_IDLE && !server->awaits_ready
            : server_connection_is_idle(server);
    return is_server_idle && session->state == SESSION_RUNNING &&
           session->batch.state == BATCH_NONE &&
           !deferred_transaction_is_active(&session->transaction) &&
           buffer_size(&session->client.stream->in) == 0 && buffer_size(&server->stream->in) == 0;
}

/* Handles the end of either peer's input, and a shutdown of the node. */
static void check_termination(struct session *session, struct backpressure pressure)
{
    const struct stream *client = session->client.stream;
    struct stream *server = session->server->stream;
    bool is_blocked = pressure.blocks_replies || (pressure.blocks_requests && !server->end_reason);
    if (server->end_reason && !is_blocked && !commit_wait_is_waiting(&session->commit_wait)) {
        session_close(session, server->end_reason);
    } else if (client->end_reason &&
               (client->write_error || session->state == SESSION_AWAITING_CACHE)) {
        session_close(session, client->end_reason);
    } else if (client->end_reason && session->state == SESSION_RUNNING && !is_blocked &&
               server_connection_count_requests(session->server) < MAX_OUTSTANDING_REQUESTS &&
               buffer_size(&server->out) == 0) {
        /* PostgreSQL completes the requests that it has received, as for a direct client. */
        shutdown(server->socket, SHUT_WR);
        session_set_state(session, SESSION_HALF_CLOSED);
        session->close_reason = "the client left";
    } else if (session->worker_client.worker->is_draining && is_between_transactions(session)) {
        wire_add_empty_message(&server->out, PqMsg_Terminate);
        session_close_with_error(session, "57P01",
                                 "terminating connection due to administrator command");
    }
}

/* Releases the server connection, and frees the session once the client's output is sent. */
static void continue_closing(struct session *session)
{
    struct stream *client = session->client.stream;
    if (session->server) {
        log_debug("%s: closed: %s", session->client.label, session->close_reason);
        stream_flush(session->server->stream);
        release_server(session);
    }
    stream_flush(client);
    if (buffer_size(&client->out) == 0)
        free_session(session);
    else
        stream_set_reading(client, buffer_size(&client->in) < MAX_BUFFERED_MESSAGE_SIZE);
}

static void await_events(struct session *session, struct backpressure pressure)
{
    struct stream *client = session->client.stream;
    struct stream *server = session->server->stream;
    bool can_forward = !pressure.blocks_replies && !commit_wait_is_waiting(&session->commit_wait);
    session_timers_update(session);
    stream_set_reading(client, buffer_size(&client->in) < MAX_BUFFERED_MESSAGE_SIZE);
    stream_set_reading(server, can_forward || buffer_size(&server->in) < MAX_READ_AHEAD);
    stream_release_buffers(client);
    stream_release_buffers(server);
}

/* Does all the work that is possible now. Every event ends with this. May free the session. */
static void run_session(void *argument)
{
    struct session *session = argument;
    struct backpressure pressure = {};
    if (session->state != SESSION_CLOSING)
        pressure = exchange_messages(session);
    if (session->state != SESSION_CLOSING)
        check_termination(session, pressure);
    if (session->state != SESSION_CLOSING)
        await_events(session, pressure);
    else
        continue_closing(session);
}

void session_cancel(struct session *session)
{
    if (session->state != SESSION_AWAITING_CACHE)
        return;
    session_await_server(session); /* a keepalive may be outstanding */
    local_reply_cancel_message(session, CANCEL_MESSAGE);
    run_session(session);
}

static void on_cache_ready(struct cache_client *client)
{
    struct session *session = CONTAINER_OF(client, struct session, cache_client);
    session_await_server(session); /* a keepalive may be outstanding */
    run_session(session);
}

static void on_commit_wait_finished(struct commit_wait *wait)
{
    run_session(CONTAINER_OF(wait, struct session, commit_wait));
}

static void on_drain(struct worker_client *client)
{
    run_session(CONTAINER_OF(client, struct session, worker_client));
}

static void on_request_done(void *statements, const struct outstanding_request *request)
{
    if (request->changes_statements)
        statement_registry_end_change(statements, request->statement);
}

void session_start(struct proxy_worker *proxy_worker, struct worker_client *login_client,
                   struct login_result *login)
{
    struct cache_thread_context *cache_context = proxy_worker->worker->cache_context;
    struct session *session = memory_new(sizeof *session);
    session->proxy_worker = proxy_worker;
    session->worker_client.drain = on_drain;
    worker_client_replace(login_client, &session->worker_client);
    LIST_INSERT_HEAD(&proxy_worker->sessions, session, list_entry);

    session->client = (struct client_connection){
        .stream = login->client,
        .label = login->label,
        .database = login->database,
        .address = memory_copy_string(socket_format_host(&login->peer).text),
        .connected_at = clock_wall(),
    };
    session->server = server_connection_new(login->server, on_request_done, &session->statements);
    session->cache_client = (struct cache_client){
        .thread = cache_context, .resume = on_cache_ready, .address = session->client.address};
    session->batch.number = 1;
    session->timers.resume = run_session;
    commit_wait_init(&session->commit_wait, cache_context, on_commit_wait_finished);
    if (login->is_replication) {
        session->uncacheable_reason = RELAY_PROTOCOL;
        server_connection_stop_tracking(session->server);
    }
    login->client->notify = login->server->notify = run_session;
    login->client->owner = login->server->owner = session;
    run_session(session);
}

const char *session_describe_activity(const struct session *session)
{
    if (session->state == SESSION_AWAITING_CACHE)
        return "waiting for the cache";
    if (server_connection_count_requests(session->server) > 0)
        return "waiting for PostgreSQL";
    if (server_connection_is_in_transaction(session->server))
        return "in a transaction";
    return deferred_transaction_is_active(&session->transaction) ? "in a held-back transaction"
                                                                 : "idle";
}
