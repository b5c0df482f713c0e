/*
 * The state of one PostgreSQL client after its login, composed of the modules included below.
 *
 * Each client message is either answered locally (local_handler.h) or relayed (forward_request.h),
 * and forward_response.h relays what the server sends. A message is answered locally only while the
 * server connection is idle. Before one is relayed, internal_query.h brings the server to the state
 * that the client believes it is in. session.h runs the whole.
 */
#pragma once

#include "cache/lookup.h"
#include "proxy/cancel_recovery.h"
#include "proxy/commit_wait.h"
#include "proxy/context_tracker.h"
#include "proxy/deferred_transaction.h"
#include "proxy/message_transfer.h"
#include "proxy/portal.h"
#include "proxy/proxy_worker.h"
#include "proxy/server_connection.h"
#include "proxy/statement_registry.h"
#include "proxy/sync_batch.h"

/* A longer message is streamed, and never answered locally. */
constexpr size_t MAX_BUFFERED_MESSAGE_SIZE = 256 * 1024;
/* No further message is processed while its output buffer holds this many bytes. */
constexpr size_t OUTPUT_HIGH_WATER_MARK = 128 * 1024;

#define SQLSTATE_QUERY_CANCELED "57014"

/* The result of one step in handling a client message. */
enum step {
    STEP_DONE,
    STEP_WAIT, /* the message, unless it was consumed, is handled again from the start */
    STEP_RELAY,
};

enum session_state {
    SESSION_RUNNING,
    SESSION_AWAITING_CACHE,  /* the current message waits for a barrier or a load */
    SESSION_AWAITING_SERVER, /* the current message waits for all outstanding replies */
    SESSION_HALF_CLOSED,     /* the client has stopped sending; replies are still relayed */
    SESSION_CLOSING,         /* the client's output buffer is being drained; this is final */
};

struct client_connection {
    struct stream *stream;
    struct message_transfer request_transfer;
    size_t seen_input_size;  /* of stream->in, when the session last ran */
    bool is_flush_due;       /* the output must be sent even if the session is waiting */
    struct bytes cancel_key; /* owned; the body of BackendKeyData */
    char *label;             /* database/user@address, for the log */
    char *database;
    char *address;
    int64_t connected_at;
};

/* What is known about the message at the head of the client's input. It is kept across waits. */
struct current_message {
    bool is_relayed;    /* the decision to relay it has been made */
    bool is_reprepared; /* its statement has been prepared again on the server */
    bool is_cancelled;  /* a cancel request hit a query that was injected on its behalf */
    unsigned effects;
    struct prepared_statement *statement; /* retained; of a Parse */
    char *deallocated_name;               /* owned; of a DEALLOCATE, and empty for ALL */
};

/* See session_timers.h. Each timer is created on first use. */
struct session_timers {
    struct event *read_timer;
    struct event *keepalive_timer;
    uint64_t local_count_at_ready; /* session->local_count when the server was last active */
    int64_t last_ready_at;         /* wall-clock time of the last ReadyForQuery */
    /* Runs the session after a timer has fired. May free it. */
    void (*resume)(void *session);
};

struct session {
    enum session_state state; /* changed only by session_set_state */
    struct proxy_worker *proxy_worker;
    struct worker_client worker_client;
    LIST_ENTRY(session) list_entry;

    struct client_connection client;
    /* nullptr once it has been released. Local answers do not need it; relaying does. */
    struct server_connection *server;
    struct cache_client cache_client;

    struct current_message current;
    struct sync_batch batch;
    struct deferred_transaction transaction;
    struct statement_registry statements;
    struct portal portal;
    struct context_tracker context_tracker;
    struct commit_wait commit_wait;
    struct cancel_recovery recovery;
    struct session_timers timers;

    char *bound_deallocated_name; /* owned; of a DEALLOCATE just bound to the server's portal */
    enum relay_reason uncacheable_reason; /* unless RELAY_NONE, nothing is answered locally */
    bool is_database_checked;
    const char *close_reason;
    uint64_t local_count; /* statements answered locally */
    uint64_t relayed_count;
};

void session_set_state(struct session *session, enum session_state state);
/* Enters SESSION_AWAITING_SERVER and returns STEP_WAIT. */
enum step session_await_server(struct session *session);
/* Enters SESSION_CLOSING. `reason` is for the log, and must outlive the session's last run. */
void session_close(struct session *session, const char *reason);
/* The same, after sending a FATAL error to the client. */
void session_close_with_error(struct session *session, const char *sqlstate, const char *message);

/* Each removes the current message from the client's input, as far as it has been received. */
void session_discard_message(struct session *session, const struct message *message);
void session_send_message(struct session *session, const struct message *message);
/* Does the same for the next part of that message. */
void session_continue_transfer(struct session *session);

/* Ends the deferred or implicit transaction, and with it the local portal. */
void session_end_transaction(struct session *session);

/* Returns nullptr until a catalog has been read. */
const struct catalog *session_get_catalog(const struct session *session);

static inline struct buffer *session_get_output(struct session *session)
{
    return &session->client.stream->out;
}

static inline bool session_is_in_cached_database(const struct session *session)
{
    return session->uncacheable_reason != RELAY_DATABASE;
}
