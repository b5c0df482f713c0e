/*
 * The local tier: a hash table that one thread writes and any thread reads without a lock. Eviction
 * is S3-FIFO: a new entry waits in a small queue, and moves to the main queue only if it is read
 * again, so a scan of many keys does not evict the frequently read entries.
 */
#pragma once

#include "storage/entry.h"

struct local_cache;

/* The number of buckets follows from `memory_limit`, and does not change afterwards. */
struct local_cache *local_cache_new(size_t memory_limit);

/* From any thread. */

/* Starts to load the bucket of `cache_key` into the processor's cache. */
void local_cache_prefetch(const struct local_cache *cache, struct bytes cache_key);
/* Counts as a use of the entry. Other threads than the writer need an epoch critical section. */
struct entry *local_cache_find(struct local_cache *cache, struct bytes cache_key);
size_t local_cache_get_size(const struct local_cache *cache);
size_t local_cache_get_entry_count(const struct local_cache *cache);

/* On the writer's thread. */

/* Retains the entry, replacing any with its cache key. Ignores one above a quarter of the limit. */
void local_cache_insert(struct local_cache *cache, struct entry *entry);
void local_cache_set_limit(struct local_cache *cache, size_t memory_limit);
