#include "cache/cache_client.h"

void cache_client_submit(struct cache_client *client, struct waiter *waiter,
                         void (*on_complete)(struct waiter *waiter))
{
    waiter_set_callback(waiter, client->thread->loop, on_complete, client);
    cache_shard_submit(client->thread->database->shard, waiter);
}

bool cache_client_is_waiting(const struct cache_client *client)
{
    return client->waiter || client->barrier.awaited || client->prefetches.is_first_awaited;
}

void cache_client_record_input(struct cache_client *client)
{
    read_barrier_record_input(&client->barrier);
}

void cache_client_cancel_prefetches(struct cache_client *client)
{
    prefetch_queue_clear(&client->prefetches);
}

void cache_client_cancel(struct cache_client *client)
{
    read_barrier_cancel(&client->barrier);
    prefetch_queue_clear(&client->prefetches);
    waiter_abandon(client->waiter);
    client->waiter = nullptr;
    client->is_retrying = false;
}

void cache_client_abort(struct cache_client *client)
{
    if (client->waiter)
        client->waiter->is_aborted = true;
    prefetch_queue_mark_aborted(&client->prefetches);
    cache_client_cancel(client);
}
