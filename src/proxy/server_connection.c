#include "proxy/server_connection.h"

#include "base/memory.h"

#include <assert.h>

/* An empty queue with a larger capacity is freed. */
constexpr size_t MAX_IDLE_QUEUE_CAPACITY = 1024;

static void set_state(struct server_connection *server, enum server_state state)
{
    assert(server->state != SERVER_UNTRACKED || state == SERVER_UNTRACKED);
    assert(state == SERVER_SYNCED || state == SERVER_BATCH_OPEN ||
           server_connection_count_requests(server) == 0);
    server->state = state;
}

static bool is_copy_end(char type)
{
    return type == PqMsg_CopyDone || type == PqMsg_CopyFail;
}

static bool is_extended_query(char type)
{
    return type == PqMsg_Parse || type == PqMsg_Bind || type == PqMsg_Describe ||
           type == PqMsg_Execute || type == PqMsg_Close;
}

static bool is_counted_as_injected(const struct outstanding_request *request)
{
    return request->action == REPLY_FATAL_ON_ERROR || request->action == REPLY_STORE_DESCRIPTION;
}

static struct outstanding_request *get_queue(const struct server_connection *server)
{
    return (void *)(server->queue.data + server->queue.start);
}

const struct outstanding_request *server_connection_peek(const struct server_connection *server)
{
    return buffer_size(&server->queue) > 0 ? get_queue(server) : nullptr;
}

char server_connection_find_client_request(const struct server_connection *server)
{
    for (size_t i = 0; i < server_connection_count_requests(server); i++) {
        const struct outstanding_request *request = &get_queue(server)[i];
        if (request->action == REPLY_FORWARD || request->action == REPLY_FROM_PORTAL)
            return request->type;
    }
    return '\0';
}

static void release_request(struct server_connection *server, struct outstanding_request *request)
{
    server->on_request_done(server->owner, request);
    prepared_statement_release(request->statement);
    free(request->statement_name);
}

static void dequeue_request(struct server_connection *server)
{
    struct outstanding_request request = *get_queue(server);
    buffer_consume(&server->queue, sizeof request);
    server->injected_count -= is_counted_as_injected(&request);
    release_request(server, &request);
}

struct buffer *server_connection_enqueue(struct server_connection *server,
                                         struct outstanding_request request)
{
    char type = request.type;
    bool is_ignored = server->state == SERVER_UNTRACKED ||
                      (server->state == SERVER_SKIPPING && type != PqMsg_Sync);
    bool has_reply = is_extended_query(type) || type == PqMsg_Sync || type == PqMsg_Query ||
                     type == PqMsg_FunctionCall;
    /* CopyDone and CopyFail get no reply, but mark where the server stops ignoring Sync. */
    bool is_marker = is_copy_end(type) && server_connection_count_requests(server) > 0;
    if (is_ignored || !(has_reply || is_marker)) {
        release_request(server, &request);
        return &server->stream->out;
    }
    if (has_reply)
        set_state(server, is_extended_query(type) ? SERVER_BATCH_OPEN : SERVER_SYNCED);
    server->injected_count += is_counted_as_injected(&request);
    buffer_add(&server->queue, &request, sizeof request);
    return &server->stream->out;
}

void server_connection_stop_tracking(struct server_connection *server)
{
    while (server_connection_count_requests(server) > 0)
        dequeue_request(server);
    set_state(server, SERVER_UNTRACKED);
}

/* The server ignores Sync during COPY FROM, so those requests leave the queue without a reply. If
 * the COPY failed, it is unknown how many of them the server had read. */
static void finish_copy(struct server_connection *server, bool has_failed)
{
    struct outstanding_request *queue = get_queue(server);
    size_t request_count = server_connection_count_requests(server);
    size_t sync_count = 0;
    server->is_copying_in = false;
    while (1 + sync_count < request_count && queue[1 + sync_count].type == PqMsg_Sync)
        sync_count++;
    bool has_marker = 1 + sync_count < request_count && is_copy_end(queue[1 + sync_count].type);
    if (has_failed ? sync_count > 0 || (request_count > 1 && !has_marker) : !has_marker) {
        server_connection_stop_tracking(server);
        return;
    }
    size_t removed_count = sync_count + has_marker;
    if (removed_count + 1 == request_count && is_extended_query(queue[0].type))
        set_state(server, SERVER_BATCH_OPEN);
    queue[removed_count] = queue[0];
    buffer_consume(&server->queue, removed_count * sizeof *queue);
}

/* After an error in an extended-query message, the server discards its input until a Sync. */
static void skip_to_sync(struct server_connection *server)
{
    while (server_connection_count_requests(server) > 0 && get_queue(server)->type != PqMsg_Sync)
        dequeue_request(server);
    if (server_connection_count_requests(server) == 0)
        set_state(server, SERVER_SKIPPING);
}

static bool is_last_reply(char reply_type, char request_type)
{
    switch (request_type) {
    case PqMsg_Parse:
        return reply_type == PqMsg_ParseComplete;
    case PqMsg_Bind:
        return reply_type == PqMsg_BindComplete;
    case PqMsg_Close:
        return reply_type == PqMsg_CloseComplete;
    case PqMsg_Describe:
        return reply_type == PqMsg_RowDescription || reply_type == PqMsg_NoData;
    case PqMsg_Execute:
        return reply_type == PqMsg_CommandComplete || reply_type == PqMsg_EmptyQueryResponse ||
               reply_type == PqMsg_PortalSuspended;
    default:
        return reply_type == PqMsg_ReadyForQuery;
    }
}

void server_connection_process_reply(struct server_connection *server, char type, char status)
{
    bool is_error = type == PqMsg_ErrorResponse;
    if (type == PqMsg_ReadyForQuery) {
        server->transaction_status = status;
        server->awaits_ready = false;
    }
    if (server_connection_count_requests(server) == 0) {
        /* A statement timeout can be raised on a Flush, which has no entry in the queue. */
        if (is_error && server->state == SERVER_BATCH_OPEN)
            set_state(server, SERVER_SKIPPING);
        return;
    }
    if (type == PqMsg_CopyInResponse)
        server->is_copying_in = true;
    else if (server->is_copying_in && (type == PqMsg_CommandComplete || is_error))
        finish_copy(server, is_error);
    if (server->state == SERVER_UNTRACKED)
        return;

    char request_type = get_queue(server)->type;
    if (is_error && is_extended_query(request_type))
        skip_to_sync(server);
    else if (is_last_reply(type, request_type))
        dequeue_request(server);
    else if (type == PqMsg_CopyBothResponse || type == PqMsg_ReadyForQuery)
        server_connection_stop_tracking(server);
    while (server_connection_count_requests(server) > 0 && is_copy_end(get_queue(server)->type))
        dequeue_request(server);
    if (buffer_size(&server->queue) == 0 && server->queue.capacity > MAX_IDLE_QUEUE_CAPACITY)
        buffer_free(&server->queue);
}

struct server_connection *server_connection_new(struct stream *stream,
                                                request_callback *on_request_done, void *owner)
{
    struct server_connection *server = memory_new(sizeof *server);
    server->stream = stream;
    server->on_request_done = on_request_done;
    server->owner = owner;
    /* The startup messages end with ReadyForQuery, like the reply to a Sync. */
    server_connection_enqueue(server, (struct outstanding_request){.type = PqMsg_Sync});
    return server;
}

void server_connection_free(struct server_connection *server)
{
    if (!server)
        return;
    server_connection_stop_tracking(server);
    buffer_free(&server->queue);
    stream_free(server->stream);
    free(server);
}
