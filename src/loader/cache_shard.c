#include "loader/cache_shard.h"

#include "base/epoch.h"
#include "base/memory.h"

static constexpr int64_t TICK_INTERVAL = 10 * MILLISECOND;

static void on_tick_timer(void *argument)
{
    struct cache_shard *shard = argument;
    epoch_enter();
    const struct database_state *state = invalidation_get_state(shard->coordinator.invalidation);
    if (state) {
        local_cache_set_limit(shard->local_cache, state->catalog->config->local_memory);
        shard->on_tick(shard->coordinator.observer.context, state);
    }
    epoch_leave();
    fetch_coordinator_on_tick(&shard->coordinator);
    epoch_collect();
    timer_set(shard->tick_timer, TICK_INTERVAL);
}

struct cache_shard *cache_shard_new(const struct config *config, struct invalidation *invalidation,
                                    struct credential_store *credentials)
{
    struct cache_shard *shard = memory_new_aligned(alignof(struct cache_shard), sizeof *shard);
    shard->loop = event_loop_new("engine");
    shard->local_cache = local_cache_new(config->local_memory);
    shard->barrier_wait_queue = barrier_wait_queue_new(&invalidation->barriers, shard->loop);
    shard->tick_timer = timer_new(shard->loop, on_tick_timer, shard);
    if (config->redis)
        shard->redis_cache.client = redis_new(shard->loop, config->redis, config->redis_timeout);
    shard->coordinator = (struct fetch_coordinator){
        .loop = shard->loop,
        .invalidation = invalidation,
        .local_cache = shard->local_cache,
        .redis_cache = &shard->redis_cache,
    };
    shard->connection_environment =
        (struct role_connection_environment){shard->loop, credentials, &invalidation->primary};
    fetch_coordinator_init(&shard->coordinator, &shard->connection_environment,
                           config->load_connections);
    return shard;
}

void cache_shard_start(struct cache_shard *shard, struct fetch_observer observer,
                       shard_tick_callback *on_tick)
{
    shard->coordinator.observer = observer;
    shard->on_tick = on_tick;
    timer_set(shard->tick_timer, TICK_INTERVAL);
    event_loop_start(shard->loop);
}

void cache_shard_stop(struct cache_shard *shard)
{
    event_loop_stop(shard->loop);
}
