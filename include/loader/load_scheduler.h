/*
 * Admission control in front of the load pool: it starts, queues or refuses each load, and divides
 * the connections among the prefixes. On the loader thread.
 */
#pragma once

#include "loader/load_pool.h"
#include "loader/prefix_runtime.h"

/* Ends the fetch, which is FETCH_IDLE. `rule` is a COUNT_REFUSED_ counter. */
typedef void load_refusal_callback(struct pending_fetch *fetch, enum prefix_counter rule);

struct load_scheduler;

struct load_scheduler *load_scheduler_new(struct load_pool *pool,
                                          load_refusal_callback *on_refused);

/* Each of these four may end fetches before it returns. */

void load_scheduler_submit(struct load_scheduler *scheduler, struct pending_fetch *fetch);
/* A client has joined the fetch: if it is queued as a background load, it is submitted again. */
void load_scheduler_promote(struct load_scheduler *scheduler, struct pending_fetch *fetch);
/* Starts a queued fetch out of turn if no load of its statement is running and the limits allow. */
void load_scheduler_try_skip_queue(struct load_scheduler *scheduler, struct pending_fetch *fetch);
/* Starts or refuses as many queued fetches as possible. */
void load_scheduler_dispatch(struct load_scheduler *scheduler);

/* Removes a FETCH_QUEUED fetch from its queue. */
void load_scheduler_withdraw(struct pending_fetch *fetch);
/* Counts a load that has exceeded slow_load, once. */
void load_scheduler_record_slow_load(struct pending_fetch *fetch);
/* Counts a load that has ended, and makes the fetch FETCH_IDLE. */
void load_scheduler_finish_load(struct pending_fetch *fetch, enum load_outcome outcome);

/* Whether the fetch has waited longer than slow_load for a pool that other prefixes fill. */
bool load_scheduler_is_starved(const struct load_scheduler *scheduler,
                               const struct pending_fetch *fetch);
/* Whether a background load would start at once, with `submitted_count` already in progress. */
bool load_scheduler_has_capacity(const struct load_scheduler *scheduler,
                                 const struct prefix_runtime *runtime, const struct prefix *prefix,
                                 size_t submitted_count);
