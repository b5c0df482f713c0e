/*
 * The tier that nodes share. Redis is not trusted: an entry is encrypted and bound to its cache key
 * and namespace, each one that Redis returns goes through freshness_check on this node, and any
 * failure is a miss. On the loader thread.
 */
#pragma once

#include "base/clock.h"
#include "redis/client.h"
#include "storage/cipher.h"
#include "storage/entry.h"
#include "storage/owned_request.h"

struct redis_cache {
    struct redis *client;                  /* nullptr without a `redis` option */
    _Atomic uint64_t rejected_value_count; /* values and messages that failed authentication */

    /* The peer bus sets the rest. Times in Redis are by PostgreSQL's clock. */
    struct cipher *cipher; /* of the latest cache secret; nullptr before the first */
    int64_t clock_offset;  /* PostgreSQL's clock minus this machine's */
    bool is_synchronized;  /* there is a secret, and the peers' purges are known */
};

/* The Redis keys of one entry and of its rebuild lock, which are in one Cluster slot, and what
 * authenticates their values. They stay usable if the secret changes. */
struct redis_cache_keys {
    struct bytes entry;
    struct bytes lock;
    struct cipher *cipher;
    uint64_t namespace_id;
};

/* Nodes share a namespace if they have the same server instance, database and secret. */
uint64_t redis_cache_get_namespace_id(const struct redis_cache *cache,
                                      const struct catalog *catalog);
/* Appends the start of every Redis key of the namespace. */
void redis_cache_append_namespace(struct buffer *out, uint64_t namespace_id);
struct redis_cache_keys redis_cache_build_keys(const struct redis_cache *cache,
                                               const struct owned_request *owned);
void redis_cache_free_keys(struct redis_cache_keys *keys);

/* Whether the tier is usable now, and the prefix's `redis` option admits the request. */
bool redis_cache_admits(const struct redis_cache *cache, const struct request *request,
                        bool is_hot);
void redis_cache_get(const struct redis_cache *cache, struct bytes key, redis_callback *callback,
                     void *argument);
/* Returns false if a reply to redis_cache_get has a value that no node stored for the request.
 * Sets *entry to the entry, with its times by this machine's clock, or to nullptr. */
[[nodiscard]] bool redis_cache_decode_reply(const struct redis_cache *cache,
                                            const struct redis_cache_keys *keys,
                                            const struct owned_request *owned,
                                            const redisReply *reply, struct entry **entry);
void redis_cache_store(const struct redis_cache *cache, const struct redis_cache_keys *keys,
                       const struct prefix *prefix, const struct entry *entry);

/* The current time by PostgreSQL's clock. */
static inline int64_t redis_cache_get_shared_time(const struct redis_cache *cache)
{
    return clock_wall() + cache->clock_offset;
}
