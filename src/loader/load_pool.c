#include "loader/load_pool.h"

#include "base/memory.h"
#include "loader/prefix_runtime.h"

struct load_pool {
    struct load_connection_group group;
    unsigned size;
    struct load_connection connections[];
};

struct load_pool *load_pool_new(const struct role_connection_environment *environment,
                                unsigned size, const struct load_callbacks *callbacks,
                                void *callback_context)
{
    struct load_pool *pool = memory_new(sizeof *pool + size * sizeof *pool->connections);
    pool->group.environment = environment;
    pool->group.login_backoff.credentials = environment->credentials;
    pool->group.callbacks = callbacks;
    pool->group.callback_context = callback_context;
    pool->size = size;
    for (unsigned i = 0; i < size; i++)
        load_connection_init(&pool->connections[i], &pool->group);
    return pool;
}

unsigned load_pool_get_size(const struct load_pool *pool)
{
    return pool->size;
}

unsigned load_pool_count_open(const struct load_pool *pool)
{
    return pool->group.open_count;
}

unsigned load_pool_count_free(const struct load_pool *pool)
{
    unsigned count = 0;
    for (unsigned i = 0; i < pool->size; i++)
        count += load_connection_is_free(&pool->connections[i]);
    return count;
}

bool load_pool_is_unavailable(const struct load_pool *pool)
{
    for (unsigned i = 0; i < pool->size; i++)
        if (load_connection_is_busy(&pool->connections[i]) ||
            load_connection_is_free(&pool->connections[i]))
            return false;
    return true;
}

bool load_pool_is_running_plan(const struct load_pool *pool, const struct cache_plan *plan)
{
    for (unsigned i = 0; i < pool->size; i++) {
        const struct pending_fetch *fetch = load_connection_get_first_fetch(&pool->connections[i]);
        if (fetch && digest_equal(&fetch->owned->request.plan->digest, &plan->digest))
            return true;
    }
    return false;
}

struct load_connection *load_pool_find_batch(struct load_pool *pool,
                                             const struct pending_fetch *fetch)
{
    for (unsigned i = 0; i < pool->size; i++) {
        struct load_connection *connection = &pool->connections[i];
        if (connection->free_batch_slots > 0 &&
            connection->batch.fetches[0]->owned->statement_hash == fetch->owned->statement_hash)
            return connection;
    }
    return nullptr;
}

/* How much work a free connection needs before it can run a load, from least to most. */
enum connection_cost {
    COST_NONE,
    COST_SETTINGS,
    COST_LOGIN,
    COST_EVICTION, /* it is open with another login, which then has to reconnect */
};

static enum connection_cost get_cost(const struct load_connection *connection,
                                     const struct cache_plan *plan)
{
    if (!load_connection_has_login(connection, plan))
        return connection->is_open ? COST_EVICTION : COST_LOGIN;
    return load_batch_has_settings(&connection->batch, plan) ? COST_NONE : COST_SETTINGS;
}

/* Chooses the lowest cost. Of the connections to evict, it chooses the least recently used. */
static struct load_connection *choose_free_connection(struct load_pool *pool,
                                                      const struct cache_plan *plan)
{
    struct load_connection *chosen = nullptr;
    enum connection_cost chosen_cost = COST_EVICTION;
    for (unsigned i = 0; i < pool->size && chosen_cost != COST_NONE; i++) {
        struct load_connection *connection = &pool->connections[i];
        if (!load_connection_is_free(connection))
            continue;
        enum connection_cost cost = get_cost(connection, plan);
        if (!chosen || cost < chosen_cost ||
            (cost == COST_EVICTION && chosen_cost == COST_EVICTION &&
             connection->last_used_at < chosen->last_used_at)) {
            chosen = connection;
            chosen_cost = cost;
        }
    }
    return chosen;
}

void load_pool_run(struct load_pool *pool, struct pending_fetch *fetch,
                   struct load_connection *batch)
{
    const struct cache_plan *plan = fetch->owned->request.plan;
    struct load_connection *connection = batch ? batch : choose_free_connection(pool, plan);
    if (!connection)
        pool->group.callbacks->on_load_finished(fetch, LOAD_FAILED, nullptr);
    else if (!load_connection_has_login(connection, plan) &&
             login_backoff_is_active(&pool->group.login_backoff, plan->context->login))
        pool->group.callbacks->on_load_finished(fetch, LOAD_NO_LOGIN, nullptr);
    else
        load_connection_run(connection, fetch);
}

void load_pool_abort(struct load_pool *pool, const struct pending_fetch *fetch)
{
    for (unsigned i = 0; i < pool->size; i++) {
        struct load_connection *connection = &pool->connections[i];
        for (size_t index = 0; index < connection->batch.fetch_count; index++) {
            if (connection->batch.fetches[index] == fetch) {
                load_connection_abort(connection, index, LOAD_FAILED);
                return;
            }
        }
    }
}

bool load_pool_preempt(struct load_pool *pool)
{
    struct load_connection *chosen = nullptr;
    for (unsigned i = 0; i < pool->size; i++) {
        const struct pending_fetch *fetch = load_connection_get_first_fetch(&pool->connections[i]);
        if (fetch && fetch->runtime->running_count > 1 &&
            clock_now() - fetch->started_at > pending_fetch_get_prefix(fetch)->slow_load &&
            (!chosen || fetch->started_at > chosen->batch.fetches[0]->started_at))
            chosen = &pool->connections[i];
    }
    if (chosen)
        load_connection_abort(chosen, 0, LOAD_PREEMPTED);
    return chosen;
}

void load_pool_on_tick(struct load_pool *pool)
{
    for (unsigned i = 0; i < pool->size; i++)
        load_connection_on_tick(&pool->connections[i]);
}
