#include "cache/background_load.h"

#include "invalidation/barrier.h"

bool background_load_is_allowed(const struct database *database,
                                const struct prefix_runtime *runtime,
                                const struct resolved_prefix *resolved_prefix,
                                const struct database_state *state)
{
    int64_t max_lag = state->catalog->config->max_lag;
    return !prefix_runtime_has_switch_on(runtime, SWITCH_BYPASS) &&
           database_state_is_caching(state, resolved_prefix) &&
           barriers_get_required(database_get_barriers(database), BARRIER_CATALOG, max_lag) == 0 &&
           (!resolved_prefix_needs_stream(resolved_prefix) ||
            barriers_get_lag(database_get_barriers(database), BARRIER_ROWS) <= max_lag);
}

struct freshness_requirement background_load_get_requirement(const struct database *database,
                                                             const struct prefix_runtime *runtime,
                                                             const struct request *request,
                                                             struct row_key_list row_keys,
                                                             const struct database_state *state)
{
    return (struct freshness_requirement){
        .required_lsn = freshness_get_required_lsn(request, row_keys, state),
        .min_load_time =
            purge_table_get_time(database->purges, runtime->name_hash, row_keys.texts, 0),
    };
}
