#include "frontend/worker.h"

#include "base/memory.h"

#include <assert.h>

struct worker_pool *worker_pool_new(unsigned worker_count)
{
    assert(worker_count > 0 && worker_count <= CONFIG_MAX_WORKERS);
    struct worker_pool *pool = memory_new(sizeof *pool);
    pool->worker_count = worker_count;
    for (unsigned i = 0; i < worker_count; i++) {
        pool->workers[i] = memory_new(sizeof *pool->workers[i]);
        pool->workers[i]->index = i;
    }
    return pool;
}

void worker_pool_start(struct worker_pool *pool, struct database *database)
{
    for (unsigned i = 0; i < pool->worker_count; i++) {
        struct worker *worker = pool->workers[i];
        worker->loop = event_loop_new("worker");
        worker->cache_context = cache_thread_context_new(database, worker->loop);
    }
    for (unsigned i = 0; i < pool->worker_count; i++)
        event_loop_start(pool->workers[i]->loop);
}

static void start_client(struct task *task)
{
    struct worker_client *client = CONTAINER_OF(task, struct worker_client, start_task);
    LIST_INSERT_HEAD(&client->worker->clients, client, list_entry);
    client->start(client);
}

void worker_pool_assign(struct worker_pool *pool, struct worker_client *client)
{
    struct worker *least_loaded = pool->workers[0];
    for (unsigned i = 1; i < pool->worker_count; i++)
        if (pool->workers[i]->client_count < least_loaded->client_count)
            least_loaded = pool->workers[i];
    least_loaded->client_count++;
    client->worker = least_loaded;
    event_loop_post(least_loaded->loop, &client->start_task, start_client);
}

static void drain_clients(struct task *task)
{
    struct worker *worker = CONTAINER_OF(task, struct worker, drain_task);
    worker->is_draining = true;
    for (struct worker_client *client = LIST_FIRST(&worker->clients), *next; client;
         client = next) {
        next = LIST_NEXT(client, list_entry);
        if (client->drain)
            client->drain(client);
    }
}

void worker_pool_drain(struct worker_pool *pool)
{
    for (unsigned i = 0; i < pool->worker_count; i++)
        event_loop_post(pool->workers[i]->loop, &pool->workers[i]->drain_task, drain_clients);
}

void worker_pool_stop(struct worker_pool *pool)
{
    for (unsigned i = 0; i < pool->worker_count; i++)
        event_loop_stop(pool->workers[i]->loop);
}

unsigned worker_pool_count_clients(const struct worker_pool *pool)
{
    unsigned client_count = 0;
    for (unsigned i = 0; i < pool->worker_count; i++)
        client_count += pool->workers[i]->client_count;
    return client_count;
}

void worker_client_attach(struct worker_client *client, struct worker *worker)
{
    client->worker = worker;
    LIST_INSERT_HEAD(&worker->clients, client, list_entry);
    worker->client_count++;
}

void worker_client_replace(struct worker_client *client, struct worker_client *successor)
{
    successor->worker = client->worker;
    LIST_INSERT_AFTER(client, successor, list_entry);
    LIST_REMOVE(client, list_entry);
}

void worker_client_detach(struct worker_client *client)
{
    LIST_REMOVE(client, list_entry);
    client->worker->client_count--;
}
