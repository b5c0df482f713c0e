/* What the cache derives from a resolved prefix on first use, and keeps with its catalog. */
#pragma once

#include "base/map.h"
#include "cache/database.h"
#include "catalog/catalog.h"

/* The most reads behind one miss whose loads are started early. */
static constexpr size_t MAX_PREFETCHED_READS = 64;

struct prefix_private {
    struct private_data private_data;
    struct prefix_runtime *runtime;
    struct map denied_keys; /* the key_deny option, in canonical form */
    bool allows_prefetch;
};

/* From any thread. */
const struct prefix_private *prefix_private_get(struct database *database,
                                                const struct cache_plan *plan);
