#include "storage/entry.h"

#include "base/hash.h"
#include "base/memory.h"

struct entry *entry_new(struct bytes cache_key, struct bytes reply, size_t description_size,
                        size_t row_count)
{
    struct entry *entry = memory_resize(nullptr, sizeof *entry + cache_key.size + reply.size);
    *entry = (struct entry){
        .cache_key_hash = hash_seeded(cache_key),
        .cache_key_size = (uint32_t)cache_key.size,
        .description_size = (uint32_t)description_size,
        .reply_size = (uint32_t)reply.size,
        .row_count = (uint32_t)row_count,
        .references = 1,
    };
    memcpy(mempcpy(entry->data, cache_key.data, cache_key.size), reply.data, reply.size);
    return entry;
}

struct entry *entry_retain(const struct entry *entry)
{
    struct entry *retained = (struct entry *)entry;
    retained->references++;
    return retained;
}

void entry_release(void *entry)
{
    if (entry && --((struct entry *)entry)->references == 0)
        free(entry);
}
