/* The retrieval of one entry from Redis or PostgreSQL, which all concurrent misses of its cache key
 * share. On the loader thread. */
#pragma once

#include "loader/redis_lookup.h"
#include "loader/waiter.h"

/* Each stage returns the fetch to FETCH_IDLE, from which the next starts or the fetch ends. */
enum fetch_state {
    FETCH_IDLE,
    FETCH_IN_REDIS,
    FETCH_QUEUED,     /* for a load connection */
    FETCH_CONNECTING, /* it has a connection, which may still be opening */
    FETCH_LOADING,
};

/* Why a fetch has lost a waiter before its end. */
enum fetch_abandonment {
    ABANDONMENT_NONE,     /* or its last waiter disconnected: the load may still fill the cache */
    ABANDONMENT_ABORTED,  /* its last waiter was cancelled or timed out */
    ABANDONMENT_DEADLINE, /* some waiter reached load_deadline, so the load must fill the cache */
};

struct pending_fetch {
    struct owned_request *owned;
    struct prefix_runtime *runtime;
    struct fetch_coordinator *coordinator;
    LIST_ENTRY(pending_fetch) list_entry;
    enum fetch_state state;
    int64_t started_at; /* of the fetch, or else of its latest connection or load */

    struct waiter_list waiters;
    struct waiter_list next_waiters; /* arrived during the load, and need a newer one */
    enum fetch_abandonment abandonment;
    bool is_hot;
    struct entry *stale_entry; /* the newest one that did not suffice, for a fallback */
    struct redis_lookup redis_lookup;

    /* Set by the scheduler. */
    TAILQ_ENTRY(pending_fetch) queue_entry;
    bool is_background;   /* no client was waiting when it was scheduled */
    bool is_batch_member; /* it shares the connection that another fetch took */
    bool is_probe;        /* for an open circuit breaker */
    bool is_counted_slow;

    /* Set when the load starts. */
    struct entry_validity validity;
    bool is_storable; /* the node knew the last change to the entry's dependencies */
    bool is_refresh;  /* the load replaces stale_entry for a background waiter */
    bool is_retry;    /* an earlier load lost its connection */
};

struct pending_fetch *pending_fetch_new(const struct owned_request *owned,
                                        struct prefix_runtime *runtime);
/* It must be FETCH_IDLE, with no waiters. */
void pending_fetch_free(struct pending_fetch *fetch);
void pending_fetch_set_state(struct pending_fetch *fetch, enum fetch_state state);
/* Adds the waiter to `next_waiters` if the load in progress is too old for it. */
void pending_fetch_add_waiter(struct pending_fetch *fetch, struct waiter *waiter);
/* Retains the entry as stale_entry if it is newer than the current one. */
void pending_fetch_keep_stale_entry(struct pending_fetch *fetch, const struct entry *entry);
/* Whether its last waiter was aborted and nothing else on this node needs the load. */
bool pending_fetch_is_aborted(const struct pending_fetch *fetch);
/* The same, and no other node waits for the load either. */
bool pending_fetch_is_cancellable(const struct pending_fetch *fetch);

static inline bool pending_fetch_has_waiters(const struct pending_fetch *fetch)
{
    return !TAILQ_EMPTY(&fetch->waiters) || !TAILQ_EMPTY(&fetch->next_waiters);
}

static inline bool pending_fetch_has_connection(const struct pending_fetch *fetch)
{
    return fetch->state == FETCH_CONNECTING || fetch->state == FETCH_LOADING;
}

/* A Describe reads no rows, and a fallback reply needs its result, so no limit refuses it. */
static inline bool pending_fetch_is_describe(const struct pending_fetch *fetch)
{
    return fetch->owned->request.kind == REQUEST_DESCRIBE;
}

static inline const struct prefix *pending_fetch_get_prefix(const struct pending_fetch *fetch)
{
    return owned_request_get_prefix(fetch->owned);
}
