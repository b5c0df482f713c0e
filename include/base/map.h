/* A hash table from bytes to pointers, for one thread. A zeroed struct is an empty map. */
#pragma once

#include "base/bytes.h"

struct map {
    struct map_slot *slots;
    size_t capacity;
    size_t count;
};

void *map_get(const struct map *map, struct bytes key);
/* `key` is not copied, and must stay valid until it is removed. Returns the replaced value, or
 * nullptr. */
void *map_put(struct map *map, struct bytes key, void *value);
void *map_remove(struct map *map, struct bytes key);
/* Returns the next value, or nullptr at the end. Start with *cursor = 0, and do not modify the map
 * while iterating. */
void *map_next(const struct map *map, size_t *cursor);
/* Returns a random value, or nullptr if the map is empty. */
void *map_get_random(const struct map *map);
/* Empties the map, and passes each value to `release` unless that is nullptr. */
void map_clear(struct map *map, void (*release)(void *value));
