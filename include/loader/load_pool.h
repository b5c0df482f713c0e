/* The connections that run loads, and the choice among them. On the loader thread. */
#pragma once

#include "loader/load_connection.h"

struct load_pool;

struct load_pool *load_pool_new(const struct role_connection_environment *environment,
                                unsigned size, const struct load_callbacks *callbacks,
                                void *callback_context);
unsigned load_pool_get_size(const struct load_pool *pool);
/* From any thread. */
unsigned load_pool_count_open(const struct load_pool *pool);
unsigned load_pool_count_free(const struct load_pool *pool);
/* Whether every connection is waiting to retry a failed connect. */
bool load_pool_is_unavailable(const struct load_pool *pool);
bool load_pool_is_running_plan(const struct load_pool *pool, const struct cache_plan *plan);

/* Returns a connection whose unsent batch the fetch can join, or nullptr. */
struct load_connection *load_pool_find_batch(struct load_pool *pool,
                                             const struct pending_fetch *fetch);
/* Adds the fetch to `batch`, which load_pool_find_batch gave. If that is nullptr it takes a free
 * connection, and the load fails at once if there is none or its login has just been refused. */
void load_pool_run(struct load_pool *pool, struct pending_fetch *fetch,
                   struct load_connection *batch);
/* Ends the fetch's load with LOAD_FAILED by closing its connection. */
void load_pool_abort(struct load_pool *pool, const struct pending_fetch *fetch);
/* Ends the most recent slow load of any prefix that has several running, with LOAD_PREEMPTED.
 * Returns false if there is none. */
bool load_pool_preempt(struct load_pool *pool);
void load_pool_on_tick(struct load_pool *pool);
