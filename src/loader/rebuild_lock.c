#include "loader/rebuild_lock.h"

#include "base/hash.h"
#include "base/memory.h"
#include "redis/protocol.h"

#include <assert.h>
#include <endian.h>

#define LEASE_MILLISECONDS "2000"
#define IF_TOKEN_MATCHES                                                                           \
    "if redis.call('GETRANGE', KEYS[1], 0, 7) == ARGV[1]:sub(1, 8) then return redis.call"

static constexpr int64_t RENEWAL_INTERVAL = 500 * MILLISECOND;

/* The value in Redis. Numbers are big-endian. */
struct lock_value {
    uint64_t token;
    uint64_t renewed_at;
    struct cipher_tag tag;
};

static void set_state(struct rebuild_lock *lock, enum rebuild_lock_state state)
{
    assert(state != LOCK_UNCONFIRMED || !rebuild_lock_may_be_held(lock));
    assert((state != LOCK_HELD && state != LOCK_HELD_BY_PEER) || lock->state == LOCK_UNCONFIRMED);
    lock->state = state;
}

static struct cipher_tag compute_tag(const struct rebuild_lock *lock,
                                     const struct lock_value *value)
{
    struct buffer data = {};
    buffer_add(&data, value, offsetof(struct lock_value, tag));
    buffer_add_bytes(&data, lock->keys->lock);
    struct cipher_tag tag = cipher_compute_tag(
        lock->keys->cipher,
        (struct cipher_context){CIPHER_LOCK, lock->keys->namespace_id, buffer_bytes(&data)});
    buffer_free(&data);
    return tag;
}

static struct lock_value build_value(const struct rebuild_lock *lock)
{
    struct lock_value value = {.token = lock->token,
                               .renewed_at = htobe64(redis_cache_get_shared_time(lock->cache))};
    value.tag = compute_tag(lock, &value);
    return value;
}

static void send_command(const struct rebuild_lock *lock, const struct bytes *arguments,
                         size_t count, redis_callback *callback, void *argument)
{
    redis_send_command(lock->cache->client, lock->keys->lock, arguments, count, callback, argument);
}

static void run_script(const struct rebuild_lock *lock, const char *script)
{
    struct lock_value value = build_value(lock);
    struct bytes command[] = {bytes_from_string("EVAL"),
                              bytes_from_string(script),
                              bytes_from_string("1"),
                              lock->keys->lock,
                              {(const char *)&value, sizeof value}};
    send_command(lock, command, COUNT_OF(command), nullptr, nullptr);
}

void rebuild_lock_request(struct rebuild_lock *lock, const struct redis_cache *cache,
                          const struct redis_cache_keys *keys, redis_callback *callback,
                          void *argument)
{
    set_state(lock, LOCK_UNCONFIRMED);
    lock->cache = cache;
    lock->keys = keys;
    lock->token = 1 + random_below(UINT64_MAX);
    lock->requested_at = lock->renewed_at = clock_now();
    struct lock_value value = build_value(lock);
    struct bytes command[] = {bytes_from_string("SET"),
                              keys->lock,
                              {(const char *)&value, sizeof value},
                              bytes_from_string("NX"),
                              bytes_from_string("PX"),
                              bytes_from_string(LEASE_MILLISECONDS)};
    send_command(lock, command, COUNT_OF(command), callback, argument);
}

/* Only a nil reply proves that a peer holds the lock. After an error, this node loads. */
void rebuild_lock_handle_reply(struct rebuild_lock *lock, const redisReply *reply)
{
    if (reply && reply->type == REDIS_REPLY_NIL)
        set_state(lock, LOCK_HELD_BY_PEER);
    else if (reply && reply->type == REDIS_REPLY_STATUS)
        set_state(lock, LOCK_HELD);
}

void rebuild_lock_read_value(const struct rebuild_lock *lock, redis_callback *callback,
                             void *argument)
{
    struct bytes command[] = {bytes_from_string("GET"), lock->keys->lock};
    send_command(lock, command, COUNT_OF(command), callback, argument);
}

bool rebuild_lock_decode_value(const struct rebuild_lock *lock, const redisReply *reply,
                               int64_t *renewed_at)
{
    if (!redis_reply_get_string(reply))
        return !redis_reply_is_error(reply, "WRONGTYPE");
    struct lock_value value;
    if (reply->len != sizeof value)
        return false;
    memcpy(&value, reply->str, sizeof value);
    struct cipher_tag expected = compute_tag(lock, &value);
    if (!cipher_tag_matches(&expected, cipher_tag_bytes(&value.tag)))
        return false;
    int64_t age = redis_cache_get_shared_time(lock->cache) - (int64_t)be64toh(value.renewed_at);
    *renewed_at = clock_now() - age;
    return true;
}

void rebuild_lock_renew(struct rebuild_lock *lock)
{
    if (!rebuild_lock_may_be_held(lock) || clock_now() - lock->renewed_at < RENEWAL_INTERVAL)
        return;
    lock->renewed_at = clock_now();
    run_script(lock,
               IF_TOKEN_MATCHES "('SET', KEYS[1], ARGV[1], 'PX', " LEASE_MILLISECONDS ") end");
}

void rebuild_lock_release(struct rebuild_lock *lock)
{
    /* A script costs Redis more than the rest of a miss. This early in the lease, no peer can have
     * taken the lock, so the token needs no check. */
    if (lock->state == LOCK_HELD && clock_now() - lock->requested_at < RENEWAL_INTERVAL) {
        struct bytes command[] = {bytes_from_string("DEL"), lock->keys->lock};
        send_command(lock, command, COUNT_OF(command), nullptr, nullptr);
    } else if (rebuild_lock_may_be_held(lock)) {
        run_script(lock, IF_TOKEN_MATCHES "('DEL', KEYS[1]) end");
    }
    set_state(lock, LOCK_UNUSED);
}
