/* A connection to PostgreSQL under a client's login, with the queue that matches each reply to the
 * request that caused it. */
#pragma once

#include "net/stream.h"
#include "protocol/message_types.h"
#include "proxy/message_transfer.h"
#include "proxy/prepared_statement.h"

/* What is done with the reply to a request. Unless stated otherwise, the reply is discarded and an
 * error is forwarded to the client. */
enum reply_action {
    REPLY_FORWARD,
    REPLY_FROM_PORTAL, /* a client's request on a placeholder portal: substitute the cached rows */

    /* The rest are for injected requests. */
    REPLY_FORWARD_ERROR,
    REPLY_IGNORE_ERROR,
    REPLY_FATAL_ON_ERROR,  /* an error other than a cancellation also closes the session */
    REPLY_RETRY_ON_CANCEL, /* the same, but a cancellation is discarded and the request repeated */
    REPLY_CONTEXT,         /* the row is the session context; an error is discarded */
    REPLY_RECONCILE,       /* the rows name the server's statements; an error is discarded */
    REPLY_STORE_DESCRIPTION,
    REPLY_CHECK_DESCRIPTION, /* compare it with the description that the client was sent */
    REPLY_CHECK_DESCRIPTION_IGNORE_ERROR,
    REPLY_RESULT_TYPE_CHANGED, /* replace the error by "cached plan must not change result type" */
};

struct outstanding_request {
    char type;
    bool changes_statements;
    enum reply_action action;
    size_t row_limit;                     /* of an Execute */
    struct prepared_statement *statement; /* retained; nullptr unless the reply concerns one */
    char *statement_name;                 /* owned; the statement that it closes or deallocates */
};

/* The protocol state of the server once it has processed every request that has been sent. */
enum server_state {
    SERVER_SYNCED,     /* the last request was a Sync, a Query or a FunctionCall */
    SERVER_BATCH_OPEN, /* extended-query messages have been sent since */
    SERVER_SKIPPING,   /* one of those has failed, so the server discards input until a Sync */
    SERVER_UNTRACKED,  /* replies can no longer be matched to requests; this is final */
};

/* Called when a request leaves the queue, or is sent without entering it. */
typedef void request_callback(void *owner, const struct outstanding_request *request);

struct server_connection {
    enum server_state state; /* changed only by set_state */
    struct stream *stream;
    struct buffer queue; /* of struct outstanding_request */
    /* Queued injected requests whose failure would make the server skip a client's request. */
    size_t injected_count;
    char transaction_status; /* from the last ReadyForQuery */
    bool is_copying_in;
    bool awaits_ready; /* a client's request has been relayed since the last ReadyForQuery */
    struct message_transfer reply_transfer;
    request_callback *on_request_done;
    void *owner;
};

/* Takes ownership of `stream`, on which the messages after AuthenticationOk are still to come. */
struct server_connection *server_connection_new(struct stream *stream,
                                                request_callback *on_request_done, void *owner);
/* Accepts nullptr. */
void server_connection_free(struct server_connection *server);

/* Call for each request that is sent. Returns the output buffer, for the caller to append it to. */
struct buffer *server_connection_enqueue(struct server_connection *server,
                                         struct outstanding_request request);
/* Call for each reply, after it has been handled. `status` is used only for ReadyForQuery. */
void server_connection_process_reply(struct server_connection *server, char type, char status);
void server_connection_stop_tracking(struct server_connection *server);

/* Returns the request that the next reply belongs to, or nullptr if the queue is empty. */
const struct outstanding_request *server_connection_peek(const struct server_connection *server);
/* Returns the type of the first queued request that the client sent, or 0. */
char server_connection_find_client_request(const struct server_connection *server);

/* The remaining functions accept nullptr, which counts as an idle connection. */

static inline size_t server_connection_count_requests(const struct server_connection *server)
{
    return server ? buffer_size(&server->queue) / sizeof(struct outstanding_request) : 0;
}

/* Whether no request is outstanding and no transaction is open. */
static inline bool server_connection_is_idle(const struct server_connection *server)
{
    return !server || (server->state == SERVER_SYNCED && buffer_size(&server->queue) == 0 &&
                       server->transaction_status == TRANSACTION_STATUS_IDLE);
}

static inline bool server_connection_is_untracked(const struct server_connection *server)
{
    return server && server->state == SERVER_UNTRACKED;
}

static inline bool server_connection_is_in_transaction(const struct server_connection *server)
{
    return server && (server->transaction_status == TRANSACTION_STATUS_OPEN ||
                      server->transaction_status == TRANSACTION_STATUS_FAILED);
}

/* Whether replies are outstanding that the server will send without any further input. */
static inline bool server_connection_will_reply(const struct server_connection *server)
{
    return server_connection_count_requests(server) > 0 && server->state == SERVER_SYNCED &&
           !server->is_copying_in;
}
