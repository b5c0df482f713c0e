/*
 * The Redis stage of a fetch. It reads the entry; on a miss it requests the rebuild lock; and while
 * a peer holds that lock it polls for the peer's entry.
 */
#pragma once

#include "base/event_loop.h"
#include "loader/rebuild_lock.h"
#include "loader/remote_waiters.h"
#include "storage/redis_cache.h"

struct redis_lookup;

struct redis_lookup_callbacks {
    /* Returns true if it has called redis_lookup_finish and freed the lookup. */
    bool (*on_entry)(struct redis_lookup *lookup, struct entry *entry);
    /* The stage is over, and this node has to load the entry. */
    void (*on_load_required)(struct redis_lookup *lookup);
};

enum redis_lookup_state {
    REDIS_LOOKUP_INACTIVE,
    REDIS_LOOKUP_AWAITING_REPLY, /* it cannot be finished in this state */
    REDIS_LOOKUP_AWAITING_POLL,
};

/* The user sets the first five fields and zeroes the rest. */
struct redis_lookup {
    const struct redis_lookup_callbacks *callbacks;
    struct event_loop *loop;
    struct redis_cache *cache;
    const struct owned_request *owned;
    unsigned *miss_streak; /* the prefix's consecutive misses in Redis */

    enum redis_lookup_state state;
    struct redis_cache_keys keys;
    struct rebuild_lock lock;
    struct remote_waiters remote_waiters;
    struct event *poll_timer;
    int64_t started_at;
    int64_t lock_checked_at;
    int64_t holder_active_at;    /* the last known renewal of a peer's lock, at first started_at */
    int64_t newest_load_time;    /* of the entries seen so far */
    unsigned stale_result_count; /* distinct entries that did not satisfy every waiter */
    unsigned pending_reply_count;
    bool has_rejected_entry; /* so that polling counts a value only once */
};

/* `known_entry` is the outdated entry that the node already has, or nullptr. */
void redis_lookup_start(struct redis_lookup *lookup, const struct entry *known_entry);
/* Renews the lock's lease, or tells the peer that holds the lock that this node waits. */
void redis_lookup_on_tick(struct redis_lookup *lookup, bool has_waiters);
/* Updates remote_waiters.are_absent, now or on a later iteration. */
void redis_lookup_check_remote_waiters(struct redis_lookup *lookup);
/* Writes the entry that this node has loaded. */
void redis_lookup_store(struct redis_lookup *lookup, const struct entry *entry);
/* Releases the lock and all memory. */
void redis_lookup_finish(struct redis_lookup *lookup);
