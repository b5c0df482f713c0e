/* Open addressing with linear probing and backward-shift deletion. */
#include "base/map.h"

#include "base/hash.h"
#include "base/memory.h"

struct map_slot {
    uint64_t hash;
    struct bytes key;
    void *value; /* nullptr in a free slot */
};

static struct map_slot *find_slot(const struct map *map, struct bytes key, uint64_t hash)
{
    for (size_t i = hash;; i++) {
        struct map_slot *slot = &map->slots[i & (map->capacity - 1)];
        if (!slot->value || (slot->hash == hash && bytes_equal(slot->key, key)))
            return slot;
    }
}

static void grow_table(struct map *map)
{
    struct map old = *map;
    map->capacity = old.capacity ? old.capacity * 2 : 4;
    map->slots = memory_new(map->capacity * sizeof *map->slots);
    for (size_t i = 0; i < old.capacity; i++)
        if (old.slots[i].value)
            *find_slot(map, old.slots[i].key, old.slots[i].hash) = old.slots[i];
    free(old.slots);
}

void *map_get(const struct map *map, struct bytes key)
{
    return map->count ? find_slot(map, key, hash_seeded(key))->value : nullptr;
}

void *map_put(struct map *map, struct bytes key, void *value)
{
    if (map->count * 4 >= map->capacity * 3)
        grow_table(map);
    uint64_t hash = hash_seeded(key);
    struct map_slot *slot = find_slot(map, key, hash);
    void *replaced = slot->value;
    *slot = (struct map_slot){hash, key, value};
    map->count += !replaced;
    return replaced;
}

void *map_remove(struct map *map, struct bytes key)
{
    if (map->count == 0)
        return nullptr;
    struct map_slot *slot = find_slot(map, key, hash_seeded(key));
    void *value = slot->value;
    if (!value)
        return nullptr;

    size_t mask = map->capacity - 1;
    size_t hole = slot - map->slots;
    for (size_t i = (hole + 1) & mask; map->slots[i].value; i = (i + 1) & mask) {
        if (((i - map->slots[i].hash) & mask) >= ((i - hole) & mask)) {
            map->slots[hole] = map->slots[i];
            hole = i;
        }
    }
    map->slots[hole].value = nullptr;
    map->count--;
    return value;
}

void *map_next(const struct map *map, size_t *cursor)
{
    while (*cursor < map->capacity) {
        void *value = map->slots[(*cursor)++].value;
        if (value)
            return value;
    }
    return nullptr;
}

void *map_get_random(const struct map *map)
{
    void *value = nullptr;
    while (map->count > 0 && !value)
        value = map->slots[random_below(map->capacity)].value;
    return value;
}

void map_clear(struct map *map, void (*release)(void *value))
{
    struct map old = *map;
    *map = (struct map){};
    for (size_t i = 0; release && i < old.capacity; i++)
        if (old.slots[i].value)
            release(old.slots[i].value);
    free(old.slots);
}
