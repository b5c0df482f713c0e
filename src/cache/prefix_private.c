#include "cache/prefix_private.h"

#include "base/memory.h"
#include "sql/key_extraction.h"

static void free_prefix_private(struct private_data *private_data)
{
    struct prefix_private *data = CONTAINER_OF(private_data, struct prefix_private, private_data);
    map_clear(&data->denied_keys, free);
    free(data);
}

/* The options that refuse reads assume at most one load for each client. */
static bool allows_prefetch(const struct config *config, const struct prefix *prefix)
{
    for (size_t i = 0; i < config->prefix_count; i++)
        if (config->prefixes[i].priority == PRIORITY_LOW)
            return false;
    return prefix->client_misses.count == 0 && prefix->load_rate.count == 0 &&
           prefix->load_deadline == 0 && prefix->breaker.count == 0 &&
           prefix->load_queue / (MAX_PREFETCHED_READS + 1) >= config->max_clients;
}

static struct private_data *create_prefix_private(struct database *database,
                                                  const struct cache_plan *plan)
{
    const struct prefix *prefix = plan->resolved_prefix->prefix;
    struct prefix_private *data = memory_new(sizeof *data);
    data->private_data.release = free_prefix_private;
    data->runtime = prefix_registry_intern(database->prefixes, prefix->name);
    data->allows_prefetch = allows_prefetch(plan->catalog->config, prefix);
    for (size_t i = 0; i < prefix->key_deny.count; i++) {
        struct buffer key = {};
        bool is_valid = row_key_canonicalize(&key, plan->resolved_prefix,
                                             bytes_from_string(prefix->key_deny.items[i]));
        buffer_string(&key);
        free(is_valid ? map_put(&data->denied_keys, buffer_bytes(&key), key.data) : key.data);
    }
    return &data->private_data;
}

const struct prefix_private *prefix_private_get(struct database *database,
                                                const struct cache_plan *plan)
{
    struct private_data *private_data = plan->resolved_prefix->private_data;
    if (!private_data)
        private_data = resolved_prefix_attach_private_data(plan->resolved_prefix,
                                                           create_prefix_private(database, plan));
    return CONTAINER_OF(private_data, struct prefix_private, private_data);
}
