/* Puts the result of a fetch into the tiers that its prefix's options select. */
#pragma once

#include "loader/pending_fetch.h"
#include "storage/local_cache.h"

/* For an entry that came from Redis. */
void cache_insert_local(struct local_cache *local_cache, const struct pending_fetch *fetch,
                        struct entry *entry);
/* For the entry of a finished load. It sets the entry's validity, even if it is not storable. */
void cache_insert_loaded(struct local_cache *local_cache, struct pending_fetch *fetch,
                         struct entry *entry);
/* Stores a marker that makes reads of the fetch's cache key be relayed for a minute. */
void cache_insert_oversized_marker(struct local_cache *local_cache,
                                   const struct pending_fetch *fetch);
