/*
 * The lock in Redis that makes only one node load an entry. It is a key with a random token and a
 * lease, which the holder renews. It only saves work: no answer depends on it. Its value
 * has an authenticated renewal time, so that a forged or replayed lock cannot keep nodes waiting.
 */
#pragma once

#include "storage/redis_cache.h"

static constexpr int64_t REBUILD_LOCK_LEASE = 2 * SECOND;

enum rebuild_lock_state {
    LOCK_UNUSED,
    LOCK_UNCONFIRMED, /* requested, with no reply yet or an error, so this node may hold it */
    LOCK_HELD,
    LOCK_HELD_BY_PEER,
};

/* A zeroed struct is LOCK_UNUSED. */
struct rebuild_lock {
    enum rebuild_lock_state state;
    const struct redis_cache *cache;
    const struct redis_cache_keys *keys;
    uint64_t token;
    int64_t requested_at;
    int64_t renewed_at;
};

/* `keys` must outlive the lock. `callback` must pass its reply to rebuild_lock_handle_reply. */
void rebuild_lock_request(struct rebuild_lock *lock, const struct redis_cache *cache,
                          const struct redis_cache_keys *keys, redis_callback *callback,
                          void *argument);
void rebuild_lock_handle_reply(struct rebuild_lock *lock, const redisReply *reply);
/* Reads the lock's value. `callback` passes its reply to rebuild_lock_decode_value. */
void rebuild_lock_read_value(const struct rebuild_lock *lock, redis_callback *callback,
                             void *argument);
/* Returns false if the key has a value that no node stored. If a node holds the lock, sets
 * *renewed_at to the monotonic time of its last renewal. */
[[nodiscard]] bool rebuild_lock_decode_value(const struct rebuild_lock *lock,
                                             const redisReply *reply, int64_t *renewed_at);
/* Extends the lease if this node may hold the lock and renewal is due. */
void rebuild_lock_renew(struct rebuild_lock *lock);
void rebuild_lock_release(struct rebuild_lock *lock);

static inline bool rebuild_lock_may_be_held(const struct rebuild_lock *lock)
{
    return lock->state == LOCK_UNCONFIRMED || lock->state == LOCK_HELD;
}
