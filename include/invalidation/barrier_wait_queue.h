/* The reads and commits of one event loop that wait for barrier epochs. Use it on that loop. */
#pragma once

#include "base/event_loop.h"
#include "invalidation/barrier.h"

#include <sys/queue.h>

struct barrier_waiter {
    /* `passed` is the set of barrier kinds whose epoch finished before the timeout. */
    void (*done)(struct barrier_waiter *waiter, unsigned passed);

    LIST_ENTRY(barrier_waiter) list_entry;
    bool is_waiting;
    unsigned kinds;
    int64_t epochs[BARRIER_COUNT];
    int64_t deadline;
};

LIST_HEAD(barrier_waiter_list, barrier_waiter);

struct barrier_wait_queue {
    struct barrier_set *barriers;
    struct barrier_listener listener;
    struct event *deadline_timer;
    struct barrier_waiter_list waiters;
};

/* The queue lives as long as `barriers`. */
struct barrier_wait_queue *barrier_wait_queue_new(struct barrier_set *barriers,
                                                  struct event_loop *loop);
/* Waits, for each of `kinds`, for an epoch that begins after this call. waiter->done runs in a
 * later iteration of the loop. */
void barrier_wait_start(struct barrier_wait_queue *queue, struct barrier_waiter *waiter,
                        unsigned kinds, int64_t timeout);
/* Prevents waiter->done from running. Accepts a waiter that is not waiting. */
void barrier_wait_cancel(struct barrier_waiter *waiter);
