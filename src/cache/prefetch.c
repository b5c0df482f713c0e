#include "cache/prefetch.h"

#include "cache/background_load.h"
#include "cache/key_rules.h"
#include "cache/prefix_private.h"
#include "storage/expiry.h"

/* A prefetched entry is loaded twice if its rows keep changing, so that suspends prefetching. */
static constexpr int64_t BACKOFF_AFTER_WASTE = 10 * SECOND;
/* Limits the memory that a client holds when it stops reading its replies. */
static constexpr size_t MAX_RETAINED_REPLY_SIZE = 16 * 1024;

static void on_prefetch_complete(struct waiter *waiter)
{
    struct cache_client *client = waiter_take_owner(waiter);
    if (!client)
        return;
    struct prefetch_queue *queue = &client->prefetches;
    if (queue->is_first_awaited && waiter == prefetch_queue_get_first(queue)) {
        queue->is_first_awaited = false;
        client->resume(client);
    } else if (waiter->entry && waiter->entry->reply_size > MAX_RETAINED_REPLY_SIZE) {
        entry_release(waiter->entry);
        waiter->entry = nullptr;
    }
}

static bool would_miss_local_tier(struct database *database, struct bytes cache_key,
                                  struct freshness_requirement requirement)
{
    const struct entry *entry = local_cache_find(database->shard->local_cache, cache_key);
    return !entry || !(entry->is_oversized || freshness_permits_serving(freshness_check(
                                                  entry->validity, requirement, clock_wall())));
}

static void start_load(struct cache_client *client, const struct request *request)
{
    struct cache_thread_context *thread = client->thread;
    struct database *database = thread->database;
    const struct database_state *state = database_get_state(database);
    const struct prefix *prefix = request_get_prefix(request);
    const struct prefix_private *data = prefix_private_get(database, request->plan);
    if (state->catalog != request->plan->catalog || !data->allows_prefetch ||
        !background_load_is_allowed(database, data->runtime, request->plan->resolved_prefix,
                                    state) ||
        barriers_get_overdue(database_get_barriers(database), BARRIER_ROWS, BARRIER_TIMEOUT) ||
        request_read_row_keys(request, &thread->row_keys) != KEYS_EXTRACTED ||
        key_rules_check(prefix, &data->denied_keys, &thread->row_keys, KEYS_EXTRACTED))
        return;

    struct row_key_list row_keys = row_key_list_from_keys(&thread->row_keys);
    struct freshness_requirement requirement =
        background_load_get_requirement(database, data->runtime, request, row_keys, state);
    requirement.stale_period = expiry_get_stale_period(prefix);
    request_build_cache_key(&thread->cache_key, request);
    struct bytes cache_key = buffer_bytes(&thread->cache_key);
    if (requirement.required_lsn == LSN_UNKNOWN ||
        freshness_proves_empty_result(request, row_keys, state) ||
        !would_miss_local_tier(database, cache_key, requirement) ||
        !credential_store_can_log_in(database->credentials, request->plan->context->login))
        return;

    struct owned_request *owned = owned_request_copy(request, row_keys, cache_key);
    if (!owned)
        return;
    struct waiter *waiter = waiter_new(owned, data->runtime, requirement);
    prefetch_queue_push(&client->prefetches, waiter);
    cache_client_submit(client, waiter, on_prefetch_complete);
}

bool prefetch_should_start(const struct cache_client *client)
{
    return client->waiter && client->prefetches.remaining_read_count == 0 &&
           clock_wall() - client->prefetches.last_wasted_at > BACKOFF_AFTER_WASTE;
}

bool prefetch_read(struct cache_client *client, const struct request *request)
{
    start_load(client, request);
    /* The first call also counts the read that is waiting. */
    size_t *count = &client->prefetches.remaining_read_count;
    *count += *count == 0 ? 2 : 1;
    return *count <= MAX_PREFETCHED_READS;
}
