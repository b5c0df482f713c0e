/*
 * A key hashes to one slot. A different key decrements the slot's count, and replaces the key when
 * the count reaches 0, so that frequent keys stay.
 */
#include "stats/top_keys.h"

#include "base/clock.h"
#include "base/hash.h"
#include "base/memory.h"

#include <pthread.h>
#include <sys/param.h>

static constexpr size_t SLOT_COUNT = 1024;
static constexpr size_t MAX_KEY_SIZE = 64;
/* Above this many keys in a second, a thread records only one in SAMPLING_INTERVAL. */
static constexpr unsigned MAX_EXACT_KEYS_PER_SECOND = 2000;
static constexpr unsigned SAMPLING_INTERVAL = 61;

struct key_slot {
    uint64_t hash;
    uint64_t count;
    const char *prefix_name;
    size_t key_size;
    char key[MAX_KEY_SIZE];
};

struct top_keys {
    pthread_mutex_t lock;
    struct key_slot slots[SLOT_COUNT];
};

struct top_keys *top_keys_new()
{
    struct top_keys *table = memory_new(sizeof *table);
    pthread_mutex_init(&table->lock, nullptr);
    return table;
}

/* Returns the number of reads that this one represents, or 0 if it is not sampled. */
static uint64_t get_sample_weight()
{
    static thread_local int64_t current_second;
    static thread_local unsigned key_count;
    if (current_second != clock_wall() / SECOND) {
        current_second = clock_wall() / SECOND;
        key_count = 0;
    }
    if (++key_count <= MAX_EXACT_KEYS_PER_SECOND)
        return 1;
    return key_count % SAMPLING_INTERVAL == 0 ? SAMPLING_INTERVAL : 0;
}

void top_keys_record(struct top_keys *table, const char *prefix_name, struct bytes key)
{
    uint64_t weight = get_sample_weight();
    if (weight == 0)
        return;
    uint64_t hash = hash_stable(key, hash_stable(bytes_from_string(prefix_name), 0));
    struct key_slot *slot = &table->slots[hash % SLOT_COUNT];
    pthread_mutex_lock(&table->lock);
    if (slot->hash == hash) {
        slot->count += weight;
    } else if (slot->count > weight) {
        slot->count -= weight;
    } else {
        *slot = (struct key_slot){hash, weight, prefix_name, MIN(key.size, MAX_KEY_SIZE), ""};
        memcpy(slot->key, key.data, slot->key_size);
    }
    pthread_mutex_unlock(&table->lock);
}

void top_keys_for_each(struct top_keys *table, top_keys_visitor *visit, void *context)
{
    pthread_mutex_lock(&table->lock);
    for (const struct key_slot *slot = table->slots; slot < table->slots + SLOT_COUNT; slot++)
        if (slot->count > 0)
            visit(context, slot->prefix_name, (struct bytes){slot->key, slot->key_size},
                  slot->count);
    pthread_mutex_unlock(&table->lock);
}
