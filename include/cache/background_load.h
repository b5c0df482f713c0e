/* What the loads that no client is waiting for have in common: prefetch, refresh and warm-up. */
#pragma once

#include "cache/database.h"

/* Whether the node's knowledge of the database is recent enough to store an entry of the prefix. */
bool background_load_is_allowed(const struct database *database,
                                const struct prefix_runtime *runtime,
                                const struct resolved_prefix *resolved_prefix,
                                const struct database_state *state);
/* Returns what an entry must meet to need no load now. It allows no stale period. */
struct freshness_requirement background_load_get_requirement(const struct database *database,
                                                             const struct prefix_runtime *runtime,
                                                             const struct request *request,
                                                             struct row_key_list row_keys,
                                                             const struct database_state *state);
