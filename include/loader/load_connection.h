/* One PostgreSQL connection that runs batches of loads. It logs in as the role of the load that it
 * is given, and reconnects when a load of another login follows. */
#pragma once

#include "loader/load_batch.h"
#include "loader/login_backoff.h"
#include "postgres/role_connection.h"

struct load_callbacks {
    /* The fetch's statement is about to be sent. */
    void (*on_load_started)(struct pending_fetch *fetch);
    /* Takes ownership of `entry`, which is nullptr unless the outcome is LOAD_DONE. */
    void (*on_load_finished)(struct pending_fetch *fetch, enum load_outcome outcome,
                             struct entry *entry);
    /* A result showed that the catalog has changed. It precedes on_load_finished. */
    void (*on_catalog_outdated)(void *context);
    /* A connection has become free other than by finishing a load. */
    void (*on_connection_freed)(void *context);
};

/* What the connections of one pool share. */
struct load_connection_group {
    const struct role_connection_environment *environment;
    const struct load_callbacks *callbacks;
    void *callback_context;
    struct batch_sizer batch_sizer;
    struct login_backoff login_backoff;
    atomic_uint open_count;
    bool has_logged_connect_error; /* since a connection last opened */
};

struct load_connection {
    struct load_connection_group *group;
    struct role_connection *connection;
    bool is_open;
    int64_t retry_at; /* after a failure to open */
    int64_t last_used_at;

    struct load_batch batch;
    size_t free_batch_slots;   /* 0 once the batch is sent */
    struct event *flush_event; /* sends the batch at the end of the loop's iteration */

    int64_t cancel_sent_at;
    bool is_batch_cancelled;
};

void load_connection_init(struct load_connection *connection, struct load_connection_group *group);
/* Whether it has a batch, or a cancel request that could hit the next one. */
bool load_connection_is_busy(const struct load_connection *connection);
/* Whether it is neither busy nor waiting to retry a failed connect. */
bool load_connection_is_free(const struct load_connection *connection);
/* Whether it is open with the plan's login, on the server that the plan's catalog came from. */
bool load_connection_has_login(const struct load_connection *connection,
                               const struct cache_plan *plan);
/* Starts a batch with the fetch, or adds it to the batch, which must have a free slot. */
void load_connection_run(struct load_connection *connection, struct pending_fetch *fetch);
/* Closes the connection, ending the load at `index` with `outcome` and skipping the later ones. */
void load_connection_abort(struct load_connection *connection, size_t index,
                           enum load_outcome outcome);
/* Sends a cancel request if every fetch of the batch is cancellable, and closes the connection if
 * it has been idle for long. */
void load_connection_on_tick(struct load_connection *connection);

/* The fetch that started the batch, or nullptr if there is no batch. */
static inline struct pending_fetch *
load_connection_get_first_fetch(const struct load_connection *connection)
{
    return connection->batch.fetch_count > 0 ? connection->batch.fetches[0] : nullptr;
}
