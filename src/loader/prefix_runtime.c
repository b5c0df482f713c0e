#include "loader/prefix_runtime.h"

#include "base/hash.h"
#include "base/memory.h"

struct prefix_registry *prefix_registry_new()
{
    struct prefix_registry *registry = memory_new(sizeof *registry);
    pthread_mutex_init(&registry->lock, nullptr);
    return registry;
}

struct prefix_runtime *prefix_registry_intern(struct prefix_registry *registry, const char *name)
{
    pthread_mutex_lock(&registry->lock);
    struct prefix_runtime *runtime = map_get(&registry->runtimes, bytes_from_string(name));
    if (!runtime) {
        runtime = memory_new_aligned(alignof(struct prefix_runtime), sizeof *runtime);
        runtime->name = memory_copy_string(name);
        runtime->name_hash = hash_stable(bytes_from_string(name), 0);
        runtime->registry = registry;
        load_queue_init(&runtime->queue);
        map_put(&registry->runtimes, bytes_from_string(runtime->name), runtime);
    }
    pthread_mutex_unlock(&registry->lock);
    return runtime;
}

void prefix_registry_set_switch(struct prefix_registry *registry, enum prefix_switch kind,
                                bool is_on)
{
    registry->switches[kind] = is_on;
    if (is_on)
        return;
    pthread_mutex_lock(&registry->lock);
    struct prefix_runtime *runtime;
    for (size_t cursor = 0; (runtime = map_next(&registry->runtimes, &cursor));)
        runtime->switches[kind] = false;
    pthread_mutex_unlock(&registry->lock);
}
