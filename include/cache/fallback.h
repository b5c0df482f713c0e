/* The synthetic replies of `fallback = empty` and `fallback = row`. */
#pragma once

#include "storage/local_cache.h"
#include "storage/request.h"

/* Returns nullptr if the statement's columns are unknown, or fallback_row cannot be encoded in
 * their types. In an epoch critical section. */
struct entry *fallback_build_entry(struct local_cache *local_cache, const struct request *request);
