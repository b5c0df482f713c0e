#include "storage/local_cache.h"

#include "base/clock.h"
#include "base/epoch.h"
#include "base/hash.h"
#include "base/memory.h"

#include <malloc.h>

static constexpr size_t MIN_BUCKET_COUNT = 1024;
static constexpr size_t BYTES_PER_BUCKET = 512;
static constexpr size_t CACHE_LINE_SIZE = 64;
static constexpr size_t PREFETCHED_LINE_COUNT = 7;
static constexpr uint8_t MAX_USE_COUNT = 3;
/* One eviction pass skips at most this many hot entries, so it ends even if all are hot. */
static constexpr size_t MAX_SKIPPED_HOT_ENTRIES = 1000;

enum queue_index : uint8_t {
    QUEUE_SMALL,
    QUEUE_MAIN,
};

struct eviction_queue {
    TAILQ_HEAD(, entry) entries; /* oldest first */
    size_t size;
};

struct local_cache {
    _Atomic(struct entry *) *buckets;
    size_t bucket_mask;

    /* Written on each insert, so kept out of the cache line that readers use. */
    alignas(CACHE_LINE_SIZE) size_t memory_limit;
    struct eviction_queue queues[2];
    /* For each bucket, a tag of the last entry evicted from the small queue. If that key is
     * inserted again, it goes straight to the main queue. */
    uint32_t *ghost_tags;
    _Atomic size_t size;
    _Atomic size_t entry_count;
};

struct local_cache *local_cache_new(size_t memory_limit)
{
    size_t bucket_count = MIN_BUCKET_COUNT;
    while (bucket_count * 2 <= memory_limit / BYTES_PER_BUCKET)
        bucket_count *= 2;
    struct local_cache *cache = memory_new_aligned(alignof(struct local_cache), sizeof *cache);
    cache->bucket_mask = bucket_count - 1;
    cache->buckets = memory_new(bucket_count * sizeof *cache->buckets);
    cache->ghost_tags = memory_new(bucket_count * sizeof *cache->ghost_tags);
    cache->memory_limit = memory_limit;
    TAILQ_INIT(&cache->queues[QUEUE_SMALL].entries);
    TAILQ_INIT(&cache->queues[QUEUE_MAIN].entries);
    return cache;
}

/* Returns the pointer that leads to the entry with `cache_key`, or that ends its bucket. */
static _Atomic(struct entry *) *find_link(struct local_cache *cache, struct bytes cache_key,
                                          uint64_t hash, struct entry **found)
{
    _Atomic(struct entry *) *link = &cache->buckets[hash & cache->bucket_mask];
    while ((*found = *link) && ((*found)->cache_key_hash != hash ||
                                !bytes_equal(entry_get_cache_key(*found), cache_key)))
        link = &(*found)->next_in_bucket;
    return link;
}

void local_cache_prefetch(const struct local_cache *cache, struct bytes cache_key)
{
    __builtin_prefetch(&cache->buckets[hash_seeded(cache_key) & cache->bucket_mask]);
}

struct entry *local_cache_find(struct local_cache *cache, struct bytes cache_key)
{
    uint64_t hash = hash_seeded(cache_key);
    /* Fetch the first entry's key and reply from memory in parallel with its header. */
    const char *first_entry = (const char *)cache->buckets[hash & cache->bucket_mask];
    for (size_t i = 1; first_entry && i < PREFETCHED_LINE_COUNT; i++)
        __builtin_prefetch(first_entry + i * CACHE_LINE_SIZE);
    struct entry *entry;
    find_link(cache, cache_key, hash, &entry);
    uint8_t use_count = entry ? entry->use_count : MAX_USE_COUNT;
    if (use_count < MAX_USE_COUNT)
        atomic_store_explicit(&entry->use_count, use_count + 1, memory_order_relaxed);
    return entry;
}

/* Includes the allocator's header. */
static size_t get_allocated_size(struct entry *entry)
{
    return malloc_usable_size(entry) + sizeof(size_t);
}

static void enqueue_entry(struct local_cache *cache, struct entry *entry, enum queue_index index)
{
    entry->queue_index = index;
    TAILQ_INSERT_TAIL(&cache->queues[index].entries, entry, queue_entry);
    cache->queues[index].size += get_allocated_size(entry);
}

static void dequeue_entry(struct local_cache *cache, struct entry *entry)
{
    struct eviction_queue *queue = &cache->queues[entry->queue_index];
    TAILQ_REMOVE(&queue->entries, entry, queue_entry);
    queue->size -= get_allocated_size(entry);
}

static uint32_t get_ghost_tag(const struct entry *entry)
{
    return (uint32_t)(entry->cache_key_hash >> 32) | 1;
}

static uint32_t *find_ghost_slot(struct local_cache *cache, const struct entry *entry)
{
    return &cache->ghost_tags[entry->cache_key_hash & cache->bucket_mask];
}

static void evict_entry(struct local_cache *cache, struct entry *entry)
{
    struct entry *found;
    *find_link(cache, entry_get_cache_key(entry), entry->cache_key_hash, &found) =
        entry->next_in_bucket;
    if (entry->queue_index == QUEUE_SMALL)
        *find_ghost_slot(cache, entry) = get_ghost_tag(entry);
    cache->entry_count--;
    epoch_retire(entry, entry_release);
}

static size_t get_queued_size(const struct local_cache *cache)
{
    return cache->queues[QUEUE_SMALL].size + cache->queues[QUEUE_MAIN].size;
}

static void evict_to_limit(struct local_cache *cache)
{
    size_t skipped_hot_count = 0;
    size_t index_size =
        (cache->bucket_mask + 1) * (sizeof *cache->buckets + sizeof *cache->ghost_tags);
    int64_t now = clock_wall();
    while (get_queued_size(cache) > 0 &&
           get_queued_size(cache) + index_size > cache->memory_limit) {
        bool from_small = cache->queues[QUEUE_SMALL].size > cache->memory_limit / 10 ||
                          cache->queues[QUEUE_MAIN].size == 0;
        struct entry *entry =
            TAILQ_FIRST(&cache->queues[from_small ? QUEUE_SMALL : QUEUE_MAIN].entries);
        uint8_t use_count = entry->use_count;
        dequeue_entry(cache, entry);
        if (use_count > 0 ||
            (entry->hot_until > now && skipped_hot_count++ < MAX_SKIPPED_HOT_ENTRIES)) {
            atomic_store_explicit(&entry->use_count,
                                  from_small || use_count == 0 ? 0 : use_count - 1,
                                  memory_order_relaxed);
            enqueue_entry(cache, entry, QUEUE_MAIN);
        } else {
            evict_entry(cache, entry);
        }
    }
    atomic_store_explicit(&cache->size, get_queued_size(cache), memory_order_relaxed);
}

void local_cache_insert(struct local_cache *cache, struct entry *entry)
{
    struct entry *replaced;
    _Atomic(struct entry *) *link =
        find_link(cache, entry_get_cache_key(entry), entry->cache_key_hash, &replaced);
    if (replaced == entry || get_allocated_size(entry) > cache->memory_limit / 4)
        return;
    enum queue_index index =
        *find_ghost_slot(cache, entry) == get_ghost_tag(entry) ? QUEUE_MAIN : QUEUE_SMALL;
    if (replaced) {
        index = replaced->queue_index;
        entry->next_in_bucket = replaced->next_in_bucket;
        entry->use_count = replaced->use_count;
        entry->hot_until = replaced->hot_until;
        dequeue_entry(cache, replaced);
    } else {
        cache->entry_count++;
    }
    *link = entry_retain(entry);
    enqueue_entry(cache, entry, index);
    if (replaced)
        epoch_retire(replaced, entry_release);
    evict_to_limit(cache);
}

void local_cache_set_limit(struct local_cache *cache, size_t memory_limit)
{
    cache->memory_limit = memory_limit;
    evict_to_limit(cache);
}

size_t local_cache_get_size(const struct local_cache *cache)
{
    return cache->size;
}

size_t local_cache_get_entry_count(const struct local_cache *cache)
{
    return cache->entry_count;
}
