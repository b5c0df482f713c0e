#include "admin/prefix_state.h"

#include "stats/counters.h"

struct prefix_state prefix_state_get(struct database *database, const struct config *config,
                                     size_t index)
{
    const struct database_state *database_state = database_get_state(database);
    const struct prefix *prefix = &config->prefixes[index];
    const struct resolved_prefix *resolved_prefix =
        database_state ? catalog_find_prefix(database_state->catalog, prefix->name) : nullptr;
    struct prefix_runtime *runtime = prefix_registry_intern(database->prefixes, prefix->name);
    return (struct prefix_state){
        .prefix = prefix,
        .runtime = runtime,
        .counters = counters_intern_prefix(prefix->name),
        .resolved_prefix = resolved_prefix,
        .filter =
            resolved_prefix ? database_state->keyspaces[resolved_prefix->index].filter : nullptr,
        .is_caching = resolved_prefix && database_state_is_caching(database_state, resolved_prefix),
        .is_bypassed = prefix_runtime_has_switch_on(runtime, SWITCH_BYPASS),
        .is_fallback_forced = prefix_runtime_has_switch_on(runtime, SWITCH_FALLBACK),
    };
}
