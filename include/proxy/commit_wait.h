/*
 * Delays a reply that may acknowledge a commit until the cache has been invalidated for it, so that
 * every later read through this node sees the commit.
 *
 * A reply waits at most once, with one deadline for all barriers. A barrier that is not waited for,
 * or that misses the deadline, is marked as required instead, so that the next read waits for it.
 */
#pragma once

#include "cache/thread_context.h"
#include "invalidation/barrier_wait_queue.h"
#include "protocol/codec.h"

enum commit_wait_state {
    COMMIT_WAIT_IDLE,
    COMMIT_WAIT_WAITING,
    COMMIT_WAIT_FINISHED, /* the delayed reply is now released unconditionally */
};

struct commit_wait {
    enum commit_wait_state state; /* changed only by set_state */
    unsigned effects;             /* the set of enum effect of the requests relayed since idle */
    struct cache_thread_context *cache_context;
    struct barrier_waiter barrier_waiter;
    unsigned awaited_barriers;
    /* The last wait also covers the replies that had been received when it began. */
    unsigned covered_barriers;
    size_t covered_size;
    void (*on_finished)(struct commit_wait *wait);
};

/* `wait` must be zeroed. */
void commit_wait_init(struct commit_wait *wait, struct cache_thread_context *cache_context,
                      void (*on_finished)(struct commit_wait *wait));
/* on_finished will not be called. */
void commit_wait_cancel(struct commit_wait *wait);

/* Returns true if `reply` must wait; call again with the same reply after on_finished.
 * `received_size` counts the bytes in the input buffer from the start of `reply`. */
[[nodiscard]] bool commit_wait_delay_reply(struct commit_wait *wait, const struct message *reply,
                                           size_t received_size, bool is_cached_database);

/* Call when `size` bytes of replies have left the input buffer. */
static inline void commit_wait_consume(struct commit_wait *wait, size_t size)
{
    wait->covered_size -= size < wait->covered_size ? size : wait->covered_size;
}

static inline bool commit_wait_is_waiting(const struct commit_wait *wait)
{
    return wait->state == COMMIT_WAIT_WAITING;
}
