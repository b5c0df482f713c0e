/* A snapshot of the runtime state of one configured prefix. */
#pragma once

#include "cache/database.h"
#include "invalidation/database_state.h"

/* The catalog is updated asynchronously after a reload, and only while PostgreSQL is reachable. */
struct prefix_state {
    const struct prefix *prefix;
    struct prefix_runtime *runtime;
    const struct prefix_counters *counters;
    const struct resolved_prefix *resolved_prefix; /* nullptr until a catalog includes the prefix */
    const struct bloom_filter *filter;             /* nullptr unless a Bloom filter is in use */
    bool is_caching;
    bool is_bypassed;
    bool is_fallback_forced;
};

/* `index` is into config->prefixes. Call inside an epoch critical section; the result is valid
 * until the section ends. */
struct prefix_state prefix_state_get(struct database *database, const struct config *config,
                                     size_t index);
