/* Converts a Redis key to a cache request, and the resulting entry to a JSON reply. */
#pragma once

#include "cache/lookup.h"

/* One worker's prepared lookups for the prefixes of the current catalog. */
struct key_lookup;

struct key_lookup *key_lookup_new(void);

/* The result for one key. Its pointers are valid until the next call or cache_end_read. */
struct key_lookup_result {
    const struct prefix_lookup *prefix_lookup;
    const struct entry *entry;
    const char *error; /* for resp_add_error; if set, ignore the other fields */
};

/* Call these functions between cache_begin_read and cache_end_read. */

/* Returns false if the lookup is pending. Repeat the call after the `resume` callback of
 * `cache_client`. */
bool key_lookup_read(struct key_lookup *key_lookup, struct cache_client *cache_client,
                     struct bytes key, struct key_lookup_result *result);
/* Calls prefetch_read for `key`, and returns its result. */
bool key_lookup_prefetch(struct key_lookup *key_lookup, struct cache_client *cache_client,
                         struct bytes key);
/* Adds a bulk string, for an entry that has rows. */
void key_lookup_add_json(struct buffer *out, const struct key_lookup_result *result);
/* Validates `key`, and purges it if `should_purge`. Returns nullptr, or an error message. */
const char *key_lookup_purge(struct key_lookup *key_lookup, struct database *database,
                             struct bytes key, bool should_purge);
