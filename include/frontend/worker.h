/* The threads that serve clients, and the assignment of each client to one of them. */
#pragma once

#include "base/event_loop.h"
#include "cache/thread_context.h"
#include "config/config.h"

#include <stdatomic.h>
#include <sys/queue.h>

/* Only the worker's own thread accesses its fields, except where noted. */
struct worker {
    unsigned index;          /* in the pool; immutable */
    struct event_loop *loop; /* immutable */
    struct cache_thread_context *cache_context;
    LIST_HEAD(, worker_client) clients;
    atomic_uint client_count; /* includes clients that have not started yet; any thread reads it */
    bool is_draining;
    struct task drain_task;
    void *resp_state; /* opaque; shared by this worker's Redis-protocol clients */
};

/* A frontend embeds this in each of its connections. The callbacks run on the worker's thread, and
 * may detach and free the client. */
struct worker_client {
    struct worker *worker;
    LIST_ENTRY(worker_client) list_entry;
    struct task start_task;
    void (*start)(struct worker_client *client);
    /* Called once, after worker->is_draining has been set. May be nullptr. */
    void (*drain)(struct worker_client *client);
};

struct worker_pool {
    struct worker *workers[CONFIG_MAX_WORKERS];
    unsigned worker_count;
};

/* Call the next five on the main thread. */
struct worker_pool *worker_pool_new(unsigned worker_count);
/* Creates the event loops and starts the threads. */
void worker_pool_start(struct worker_pool *pool, struct database *database);
/* Assigns `client` to the worker with the fewest clients, which then calls client->start. */
void worker_pool_assign(struct worker_pool *pool, struct worker_client *client);
/* Asks every client to close as soon as it is between transactions. */
void worker_pool_drain(struct worker_pool *pool);
void worker_pool_stop(struct worker_pool *pool);

/* Thread-safe. */
unsigned worker_pool_count_clients(const struct worker_pool *pool);

/* Call the next three on the worker's thread. */
void worker_client_attach(struct worker_client *client, struct worker *worker);
/* Substitutes `successor` for `client` without changing the client count. */
void worker_client_replace(struct worker_client *client, struct worker_client *successor);
void worker_client_detach(struct worker_client *client);
