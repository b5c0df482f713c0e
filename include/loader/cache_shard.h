/* One loader thread, with the fetches that it runs and the local tier that it writes. */
#pragma once

#include "invalidation/barrier_wait_queue.h"
#include "invalidation/invalidation.h"
#include "loader/fetch_coordinator.h"

/* Runs every 10 ms on the loader thread, in an epoch critical section, once a catalog is read. */
typedef void shard_tick_callback(void *context, const struct database_state *state);

struct cache_shard {
    struct event_loop *loop;
    struct local_cache *local_cache;
    struct barrier_wait_queue *barrier_wait_queue;

    /* The loader thread writes the rest. Hits read the fields above, in another cache line. */
    alignas(64) struct redis_cache redis_cache;
    struct role_connection_environment connection_environment;
    struct fetch_coordinator coordinator;
    struct event *tick_timer;
    shard_tick_callback *on_tick;
};

struct cache_shard *cache_shard_new(const struct config *config, struct invalidation *invalidation,
                                    struct credential_store *credentials);
/* Starts the thread. `on_tick` receives observer.context. */
void cache_shard_start(struct cache_shard *shard, struct fetch_observer observer,
                       shard_tick_callback *on_tick);
/* Waits for the thread to end. Its objects then belong to the caller. */
void cache_shard_stop(struct cache_shard *shard);

/* From any thread. */
static inline void cache_shard_submit(struct cache_shard *shard, struct waiter *waiter)
{
    fetch_coordinator_submit(&shard->coordinator, waiter);
}
