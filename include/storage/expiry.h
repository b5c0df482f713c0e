/* Computes expiry times from a prefix's TTL and jitter options. Times are by the wall clock. */
#pragma once

#include "config/config.h"
#include "storage/entry.h"

/* Returns the expiry time, with random jitter, of an entry whose load has just finished. */
int64_t expiry_compute(const struct prefix *prefix, const struct entry *entry);
/* Returns the latest expiry time that expiry_compute could have given the entry. */
int64_t expiry_get_upper_bound(const struct prefix *prefix, const struct entry *entry);

/* How long after its expiry an entry is served while it is refreshed. */
static inline int64_t expiry_get_stale_period(const struct prefix *prefix)
{
    return prefix->rebuild == REBUILD_LOGICAL_EXPIRY ? prefix->max_stale : 0;
}
