/* A cached reply, ready to send. It is reference-counted, and immutable once it is in a tier. */
#pragma once

#include "base/bytes.h"

#include <stdatomic.h>
#include <stdint.h>
#include <sys/queue.h>

/* What freshness_check compares with a read's requirement. Times are by the wall clock. */
struct entry_validity {
    uint64_t valid_lsn; /* the reply includes every commit below this LSN */
    int64_t load_started_at;
    int64_t expires_at;
};

struct entry {
    _Atomic(struct entry *) next_in_bucket;
    uint64_t cache_key_hash;
    struct entry_validity validity;
    uint32_t cache_key_size;
    uint32_t description_size;
    uint32_t reply_size;
    union {
        uint32_t row_count;
        uint32_t exceeded_size; /* if is_oversized: the max_entry_size that the reply exceeded */
    };
    _Atomic uint8_t use_count; /* for eviction from the local tier */
    uint8_t queue_index;       /* likewise */
    bool is_oversized;         /* a marker with no reply, which says to relay the read */
    atomic_uint references;
    _Atomic int64_t hot_until;
    _Atomic int64_t refresh_requested_at;
    TAILQ_ENTRY(entry) queue_entry;
    char data[]; /* the cache key, then the reply */
};

/*
 * `reply` starts with a description of `description_size` bytes:
 * - for a simple query, a RowDescription, followed by DataRows and a CommandComplete;
 * - for a Bind, nothing, followed by the same;
 * - for a Describe, a ParameterDescription, followed by a RowDescription.
 */
struct entry *entry_new(struct bytes cache_key, struct bytes reply, size_t description_size,
                        size_t row_count);
struct entry *entry_retain(const struct entry *entry);
/* Accepts nullptr. */
void entry_release(void *entry);

static inline struct bytes entry_get_cache_key(const struct entry *entry)
{
    return (struct bytes){entry->data, entry->cache_key_size};
}

static inline struct bytes entry_get_reply(const struct entry *entry)
{
    return (struct bytes){entry->data + entry->cache_key_size, entry->reply_size};
}
