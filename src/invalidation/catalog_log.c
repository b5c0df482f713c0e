#include "invalidation/catalog_log.h"

#include "base/log.h"

#include <string.h>

static void log_prefix_change(const struct catalog *old_catalog,
                              const struct resolved_prefix *resolved_prefix)
{
    const struct prefix *prefix = resolved_prefix->prefix;
    const struct resolved_prefix *old_prefix =
        old_catalog ? catalog_find_prefix(old_catalog, prefix->name) : nullptr;
    const char *old_reason =
        old_prefix ? resolved_prefix_get_uncacheable_reason(old_prefix) : nullptr;
    const char *reason = resolved_prefix_get_uncacheable_reason(resolved_prefix);
    if (reason && (!old_reason || strcmp(reason, old_reason) != 0))
        log_warning("prefix %s (table %s) is relayed: %s", prefix->name, prefix->table.name,
                    reason);
    else if (!reason && old_reason)
        log_info("prefix %s can be cached again", prefix->name);
}

static void log_role_change(const struct catalog *old_catalog, const struct catalog *catalog,
                            const char *role)
{
    bool is_logged = old_catalog && old_catalog->config == catalog->config &&
                     !catalog_has_role(old_catalog, role);
    if (!catalog_has_role(catalog, role) && !is_logged)
        log_warning("role %s is in `roles`, but does not exist", role);
}

void catalog_log_changes(const struct catalog *old_catalog, const struct catalog *catalog)
{
    for (size_t i = 0; i < catalog->resolved_prefix_count; i++)
        log_prefix_change(old_catalog, &catalog->resolved_prefixes[i]);
    for (size_t i = 0; i < catalog->config->roles.count; i++)
        log_role_change(old_catalog, catalog, catalog->config->roles.items[i]);
}
