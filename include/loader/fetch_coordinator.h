/*
 * Takes a miss through its stages. It merges the waiters of one cache key into a pending fetch,
 * tries Redis (redis_lookup), then PostgreSQL (load_scheduler, load_pool), stores the entry
 * (cache_insert) and completes the waiters.
 */
#pragma once

#include "base/map.h"
#include "invalidation/invalidation.h"
#include "loader/load_scheduler.h"
#include "storage/local_cache.h"

/* Tells higher layers about traffic. The functions run on the loader thread. */
struct fetch_observer {
    void *context;
    /* A client's read has reached the loader thread and received its entry. */
    void (*on_read_served)(void *context, const struct owned_request *owned);
    /* A waiter with extends_hot_ttl has arrived. `entry` is the local tier's, or nullptr. */
    void (*on_hot_read)(void *context, const struct owned_request *owned, struct entry *entry);
    void (*on_entry_stored)(void *context, struct entry *entry);
};

/* Its owner sets the first five fields, then calls fetch_coordinator_init. */
struct fetch_coordinator {
    struct event_loop *loop;
    struct invalidation *invalidation;
    struct local_cache *local_cache;
    struct redis_cache *redis_cache;
    struct fetch_observer observer;

    struct load_pool *pool;
    struct load_scheduler *scheduler;
    struct map fetches_by_key;
    LIST_HEAD(, pending_fetch) fetches;
};

void fetch_coordinator_init(struct fetch_coordinator *coordinator,
                            const struct role_connection_environment *environment,
                            unsigned connection_count);
/* From any thread. */
void fetch_coordinator_submit(struct fetch_coordinator *coordinator, struct waiter *waiter);
/* Enforces deadlines, and ends the fetches that nobody waits for. */
void fetch_coordinator_on_tick(struct fetch_coordinator *coordinator);
