/* One demand for an entry, which a thread submits to the loader thread and gets back completed. */
#pragma once

#include "base/event_loop.h"
#include "storage/freshness.h"
#include "storage/owned_request.h"

enum fetch_result {
    FETCH_RESULT_ENTRY,
    FETCH_RESULT_RELAY,
    FETCH_RESULT_REFUSED,
};

/* It accepts an entry that meets its requirement, or any load that starts after it arrives. */
struct waiter {
    struct owned_request *owned;
    struct prefix_runtime *runtime;
    struct freshness_requirement requirement;
    bool is_hot;
    bool extends_hot_ttl;
    bool is_background; /* no client waits for it */

    /* Without a loop the waiter is freed on completion, and has no callback or owner. */
    struct event_loop *loop;
    void (*on_complete)(struct waiter *waiter);
    void *owner;
    atomic_bool is_abandoned;
    atomic_bool is_aborted; /* by a cancel request or a timeout; set before is_abandoned */

    enum fetch_result result;
    struct entry *entry;              /* with a refusal: the newest outdated entry, if any */
    enum prefix_counter source;       /* of FETCH_RESULT_ENTRY: a COUNT_ANSWER_ counter */
    enum prefix_counter refusal_rule; /* of FETCH_RESULT_REFUSED: a COUNT_REFUSED_ counter */
    enum relay_reason relay_reason;   /* of FETCH_RESULT_RELAY */
    bool is_permanent_failure;        /* the request caused the relay, so it would recur */

    /* For the fetch coordinator. */
    struct fetch_coordinator *coordinator;
    struct task task;
    TAILQ_ENTRY(waiter) list_entry;
    int64_t arrived_at;
};

TAILQ_HEAD(waiter_list, waiter);

/* Takes ownership of `owned`. */
struct waiter *waiter_new(struct owned_request *owned, struct prefix_runtime *runtime,
                          struct freshness_requirement requirement);
void waiter_free(struct waiter *waiter);
/* `on_complete` will run on a later iteration of `loop`, and must free the waiter. */
void waiter_set_callback(struct waiter *waiter, struct event_loop *loop,
                         void (*on_complete)(struct waiter *waiter), void *owner);
/* Hands a waiter whose result is set back to its loop. */
void waiter_complete(struct waiter *waiter);

/* For an owner that can go away first. On the waiter's loop. */

/* In on_complete: returns the owner and clears the field, or frees the waiter and returns nullptr
 * if it was abandoned. */
void *waiter_take_owner(struct waiter *waiter);
/* Frees the waiter now if it is complete, and otherwise in waiter_take_owner. Accepts nullptr. */
void waiter_abandon(struct waiter *waiter);

static inline bool waiter_accepts(const struct waiter *waiter, const struct entry *entry,
                                  int64_t now)
{
    return !entry->is_oversized &&
           freshness_permits_serving(freshness_check(entry->validity, waiter->requirement, now));
}
