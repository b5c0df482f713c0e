#include "loader/redis_lookup.h"

#include <assert.h>
#include <sys/param.h>

static constexpr int64_t POLL_INTERVAL = 2 * MILLISECOND;
static constexpr int64_t POLL_TIMEOUT = 30 * SECOND;
static constexpr int64_t LOCK_CHECK_INTERVAL = 250 * MILLISECOND;
/* Longer than the lease, so that a failed holder's lock expires first and only one node loads. */
static constexpr int64_t HOLDER_TIMEOUT = 2 * REBUILD_LOCK_LEASE;
/* After this many entries from peers that were too old, the node loads the entry itself. */
static constexpr unsigned MAX_STALE_RESULTS = 3;
/* After this many consecutive misses, a lookup requests the lock along with its first read. */
static constexpr unsigned MIN_MISS_STREAK_FOR_EARLY_LOCK = 4;

static void set_state(struct redis_lookup *lookup, enum redis_lookup_state state)
{
    assert(state == REDIS_LOOKUP_AWAITING_REPLY || lookup->pending_reply_count == 0);
    lookup->state = state;
}

static void ensure_keys(struct redis_lookup *lookup)
{
    if (!lookup->keys.entry.data)
        lookup->keys = redis_cache_build_keys(lookup->cache, lookup->owned);
}

static void require_load(struct redis_lookup *lookup)
{
    set_state(lookup, REDIS_LOOKUP_INACTIVE);
    lookup->callbacks->on_load_required(lookup);
}

/* Returns true if the entry in the reply ended the fetch, which frees the lookup. */
static bool offer_reply(struct redis_lookup *lookup, const redisReply *reply)
{
    struct entry *entry;
    if (!redis_cache_decode_reply(lookup->cache, &lookup->keys, lookup->owned, reply, &entry) &&
        !lookup->has_rejected_entry) {
        lookup->has_rejected_entry = true;
        lookup->cache->rejected_value_count++;
    }
    if (!entry)
        return false;
    int64_t load_time = entry->validity.load_started_at;
    lookup->stale_result_count += load_time != lookup->newest_load_time;
    lookup->newest_load_time = MAX(lookup->newest_load_time, load_time);
    unsigned *miss_streak = lookup->miss_streak;
    bool has_ended = lookup->callbacks->on_entry(lookup, entry);
    if (has_ended)
        *miss_streak = 0;
    entry_release(entry);
    return has_ended;
}

static void request_lock(void *argument);

/* Counts one reply of a lock attempt. After the last, it loads or schedules another attempt. */
static void finish_lock_attempt(struct redis_lookup *lookup, const redisReply *entry_get_reply)
{
    if (--lookup->pending_reply_count > 0 || offer_reply(lookup, entry_get_reply))
        return;
    if (rebuild_lock_may_be_held(&lookup->lock) || !entry_get_reply ||
        clock_now() - lookup->started_at > POLL_TIMEOUT ||
        clock_now() - lookup->holder_active_at >= HOLDER_TIMEOUT ||
        lookup->stale_result_count >= MAX_STALE_RESULTS) {
        require_load(lookup);
        return;
    }
    set_state(lookup, REDIS_LOOKUP_AWAITING_POLL);
    if (!lookup->poll_timer)
        lookup->poll_timer = timer_new(lookup->loop, request_lock, lookup);
    timer_set(lookup->poll_timer, POLL_INTERVAL);
}

static void on_lock_reply(void *argument, const redisReply *reply)
{
    struct redis_lookup *lookup = argument;
    rebuild_lock_handle_reply(&lookup->lock, reply);
    finish_lock_attempt(lookup, nullptr);
}

static void on_lock_value(void *argument, const redisReply *reply)
{
    struct redis_lookup *lookup = argument;
    if (!rebuild_lock_decode_value(&lookup->lock, reply, &lookup->holder_active_at)) {
        lookup->holder_active_at = clock_now() - HOLDER_TIMEOUT;
        lookup->cache->rejected_value_count++;
    }
    finish_lock_attempt(lookup, nullptr);
}

static void on_reread_reply(void *lookup, const redisReply *reply)
{
    finish_lock_attempt(lookup, reply);
}

/* The entry is read again after the request, because a peer may have stored it and released the
 * lock since the last read. */
static void request_lock(void *argument)
{
    struct redis_lookup *lookup = argument;
    bool checks_lock = lookup->lock.state == LOCK_HELD_BY_PEER &&
                       clock_now() - lookup->lock_checked_at >= LOCK_CHECK_INTERVAL;
    set_state(lookup, REDIS_LOOKUP_AWAITING_REPLY);
    lookup->pending_reply_count = checks_lock ? 3 : 2;
    rebuild_lock_request(&lookup->lock, lookup->cache, &lookup->keys, on_lock_reply, lookup);
    if (checks_lock) {
        lookup->lock_checked_at = clock_now();
        rebuild_lock_read_value(&lookup->lock, on_lock_value, lookup);
    }
    redis_cache_get(lookup->cache, lookup->keys.entry, on_reread_reply, lookup);
}

static void on_first_reply(void *argument, const redisReply *reply)
{
    struct redis_lookup *lookup = argument;
    lookup->pending_reply_count = 0;
    if (offer_reply(lookup, reply))
        return;
    ++*lookup->miss_streak;
    if (reply)
        request_lock(lookup);
    else
        require_load(lookup);
}

void redis_lookup_start(struct redis_lookup *lookup, const struct entry *known_entry)
{
    ensure_keys(lookup);
    lookup->started_at = lookup->holder_active_at = clock_now();
    lookup->newest_load_time = known_entry ? known_entry->validity.load_started_at : 0;
    if (*lookup->miss_streak >= MIN_MISS_STREAK_FOR_EARLY_LOCK) {
        request_lock(lookup);
        return;
    }
    set_state(lookup, REDIS_LOOKUP_AWAITING_REPLY);
    lookup->pending_reply_count = 1;
    redis_cache_get(lookup->cache, lookup->keys.entry, on_first_reply, lookup);
}

void redis_lookup_on_tick(struct redis_lookup *lookup, bool has_waiters)
{
    if (has_waiters && lookup->poll_timer && lookup->state != REDIS_LOOKUP_INACTIVE)
        remote_waiters_announce(&lookup->remote_waiters, lookup->cache->client, lookup->keys.entry);
    rebuild_lock_renew(&lookup->lock);
}

void redis_lookup_check_remote_waiters(struct redis_lookup *lookup)
{
    /* Peers wait only for the holder of the lock. */
    lookup->remote_waiters.are_absent |= !rebuild_lock_may_be_held(&lookup->lock);
    remote_waiters_check(&lookup->remote_waiters, lookup->cache->client, lookup->keys.entry);
}

void redis_lookup_store(struct redis_lookup *lookup, const struct entry *entry)
{
    ensure_keys(lookup);
    redis_cache_store(lookup->cache, &lookup->keys, owned_request_get_prefix(lookup->owned), entry);
}

void redis_lookup_finish(struct redis_lookup *lookup)
{
    set_state(lookup, REDIS_LOOKUP_INACTIVE);
    rebuild_lock_release(&lookup->lock);
    remote_waiters_finish(&lookup->remote_waiters);
    if (lookup->poll_timer)
        event_free(lookup->poll_timer);
    redis_cache_free_keys(&lookup->keys);
}
