/* A prefix's run-time state, which is kept by name across reloads, and the registry of all. */
#pragma once

#include "base/map.h"
#include "loader/circuit_breaker.h"
#include "loader/load_queue.h"
#include "loader/rate_limiter.h"
#include "stats/latency_histogram.h"

#include <pthread.h>
#include <stdatomic.h>

/* What an operator can turn on from the console, for one prefix or for all. */
enum prefix_switch {
    SWITCH_BYPASS,   /* relay every read */
    SWITCH_FALLBACK, /* refuse every load */
    SWITCH_COUNT,
};

/* Thread-safe. */
struct prefix_registry {
    atomic_bool switches[SWITCH_COUNT]; /* for all prefixes */
    pthread_mutex_t lock;
    struct map runtimes; /* by name */
};

struct prefix_runtime {
    char *name;
    uint64_t name_hash; /* the same on every node */
    const struct prefix_registry *registry;
    atomic_bool switches[SWITCH_COUNT];

    /* Only the loader thread writes the rest. Hits read the fields above, in another cache line. */
    alignas(64) struct load_queue queue;
    _Atomic size_t running_count; /* load connections in use */
    struct circuit_breaker breaker;
    struct latency_histogram load_latencies;
    struct rate_limiter load_limiter;
    int64_t last_load_at;
    unsigned redis_miss_streak;
    LIST_ENTRY(prefix_runtime) scheduler_entry; /* while its queue is not empty */
};

struct prefix_registry *prefix_registry_new();
/* Returns the same object for the same name, creating it if necessary. It is never freed. */
struct prefix_runtime *prefix_registry_intern(struct prefix_registry *registry, const char *name);
/* Turning a switch off for all prefixes also turns off each prefix's own. */
void prefix_registry_set_switch(struct prefix_registry *registry, enum prefix_switch kind,
                                bool is_on);

static inline bool prefix_runtime_has_switch_on(const struct prefix_runtime *runtime,
                                                enum prefix_switch kind)
{
    return runtime->switches[kind] || runtime->registry->switches[kind];
}
