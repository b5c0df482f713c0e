/* The cache's state for one client of a frontend, which makes one read at a time. */
#pragma once

#include "cache/prefetch_queue.h"
#include "cache/read_barrier.h"
#include "cache/thread_context.h"

/* The frontend sets the first four fields and zeroes the rest. */
struct cache_client {
    struct cache_thread_context *thread;
    /* The wait of a read is over, and the frontend repeats its call of cache_read. */
    void (*resume)(struct cache_client *client);
    const char *address; /* numeric, for client_misses and bans */
    bool cannot_relay;   /* it has no server connection, so it gets a load in place of a relay */

    struct read_barrier barrier;
    struct waiter *waiter; /* of the current read's miss */
    bool is_retrying;      /* the current read, after a load that a migration may have failed */
    struct prefetch_queue prefetches;
};

/* Sends the waiter to the loader thread. `on_complete` starts with waiter_take_owner. */
void cache_client_submit(struct cache_client *client, struct waiter *waiter,
                         void (*on_complete)(struct waiter *waiter));
bool cache_client_is_waiting(const struct cache_client *client);
/* New requests have arrived, or the client has written: its next read checks the barriers again. */
void cache_client_record_input(struct cache_client *client);
/* The client's input is empty, so the reads that were prefetched will not be made. */
void cache_client_cancel_prefetches(struct cache_client *client);
/* Abandons any read in progress. `resume` is not called for it. */
void cache_client_cancel(struct cache_client *client);
/* The same for a statement that was cancelled or timed out: a load of this client that has no
 * other waiter is cancelled in PostgreSQL. */
void cache_client_abort(struct cache_client *client);
