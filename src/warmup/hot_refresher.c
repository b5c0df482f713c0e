#include "warmup/hot_refresher.h"

#include "base/memory.h"
#include "cache/background_load.h"
#include "cache/prefix_private.h"

#include <sys/param.h>

static constexpr int64_t SCAN_INTERVAL = 50 * MILLISECOND;
static constexpr int64_t DELAY_AFTER_SUCCESS = 100 * MILLISECOND;
static constexpr int64_t DELAY_AFTER_FAILURE = SECOND;
/* An entry is refreshed when a quarter of its TTL remains, or this much if that is less. */
static constexpr int64_t MAX_REFRESH_LEAD = 30 * SECOND;
static constexpr size_t MAX_HOT_ENTRIES = 10000;
static constexpr size_t MAX_TOTAL_SIZE = 16 << 20;
static constexpr size_t MAX_RUNNING_REFRESHES = 64;
static constexpr size_t MAX_REPLANS_PER_SCAN = 64;

struct hot_entry {
    LIST_ENTRY(hot_entry) list_entry;
    struct hot_refresher *refresher;
    struct owned_request *owned;
    int64_t hot_until;
    /* Of the latest entry, except that expires_at is the time to refresh it. */
    struct entry_validity validity;
    int64_t next_check_at;
    bool is_refreshing;
};

struct hot_refresher {
    struct database *database;
    struct map entries_by_key;
    LIST_HEAD(, hot_entry) entries;
    size_t total_size;
    size_t running_count;
    int64_t next_scan_at;
};

struct hot_refresher *hot_refresher_new(struct database *database)
{
    struct hot_refresher *refresher = memory_new(sizeof *refresher);
    refresher->database = database;
    return refresher;
}

/* A request holds its arguments up to three times: as such, in its cache key and as row keys. */
static size_t estimate_size(const struct owned_request *owned)
{
    return 3 * owned->cache_key.size + owned->request.columns.size;
}

static void schedule_refresh(struct hot_entry *hot, struct entry *entry)
{
    int64_t ttl = entry->validity.expires_at - entry->validity.load_started_at;
    hot->validity = entry->validity;
    hot->validity.expires_at -= MIN(ttl / 4, MAX_REFRESH_LEAD);
    entry->hot_until = hot->hot_until;
}

/* Returns nullptr if a limit is reached. */
static struct hot_entry *intern_hot_entry(struct hot_refresher *refresher,
                                          const struct owned_request *owned)
{
    struct hot_entry *hot = map_get(&refresher->entries_by_key, owned->cache_key);
    if (hot || refresher->entries_by_key.count >= MAX_HOT_ENTRIES ||
        refresher->total_size + estimate_size(owned) > MAX_TOTAL_SIZE)
        return hot;
    hot = memory_new(sizeof *hot);
    hot->refresher = refresher;
    hot->owned = owned_request_retain(owned);
    map_put(&refresher->entries_by_key, owned->cache_key, hot);
    LIST_INSERT_HEAD(&refresher->entries, hot, list_entry);
    refresher->total_size += estimate_size(owned);
    return hot;
}

static void remove_hot_entry(struct hot_entry *hot)
{
    map_remove(&hot->refresher->entries_by_key, hot->owned->cache_key);
    LIST_REMOVE(hot, list_entry);
    hot->refresher->total_size -= estimate_size(hot->owned);
    owned_request_release(hot->owned);
    free(hot);
}

void hot_refresher_track(struct hot_refresher *refresher, const struct owned_request *owned,
                         struct entry *entry)
{
    struct hot_entry *hot = intern_hot_entry(refresher, owned);
    if (!hot)
        return;
    hot->hot_until = clock_wall() + owned_request_get_prefix(owned)->hot_ttl;
    if (entry)
        schedule_refresh(hot, entry);
}

void hot_refresher_record_entry(struct hot_refresher *refresher, struct entry *entry)
{
    struct hot_entry *hot = refresher->entries_by_key.count > 0
                                ? map_get(&refresher->entries_by_key, entry_get_cache_key(entry))
                                : nullptr;
    if (hot)
        schedule_refresh(hot, entry);
}

static void on_refresh_complete(struct waiter *waiter)
{
    struct hot_entry *hot = waiter->owner;
    bool has_entry = waiter->result == FETCH_RESULT_ENTRY;
    hot->is_refreshing = false;
    hot->refresher->running_count--;
    hot->next_check_at = clock_now() + (has_entry ? DELAY_AFTER_SUCCESS : DELAY_AFTER_FAILURE);
    if (waiter->is_permanent_failure)
        remove_hot_entry(hot);
    else if (has_entry)
        schedule_refresh(hot, waiter->entry);
    waiter_free(waiter);
}

static void refresh_if_due(struct hot_entry *hot, const struct database_state *state)
{
    struct database *database = hot->refresher->database;
    const struct request *request = &hot->owned->request;
    struct prefix_runtime *runtime = prefix_private_get(database, request->plan)->runtime;
    struct freshness_requirement requirement =
        background_load_get_requirement(database, runtime, request, hot->owned->row_keys, state);
    unsigned defects = freshness_check(hot->validity, requirement, clock_wall());
    if (defects == 0 ||
        !credential_store_can_log_in(database->credentials, request->plan->context->login) ||
        !background_load_is_allowed(database, runtime, request->plan->resolved_prefix, state))
        return;
    /* A load that starts before the change is visible would produce an invalidated entry. */
    if (requirement.required_lsn >
        (state->invalidation_table ? state->invalidation_table->visible_lsn : 0))
        return;
    /* The current entry has not expired yet, so the waiter must exclude it explicitly. */
    if (defects & FRESHNESS_EXPIRED)
        requirement.min_load_time = MAX(requirement.min_load_time, hot->validity.load_started_at);
    struct waiter *waiter = waiter_new(owned_request_retain(hot->owned), runtime, requirement);
    waiter->is_background = waiter->is_hot = true;
    waiter_set_callback(waiter, database->shard->loop, on_refresh_complete, hot);
    hot->is_refreshing = true;
    hot->refresher->running_count++;
    cache_shard_submit(database->shard, waiter);
}

static void replan_hot_entry(struct hot_entry *hot, const struct catalog *catalog)
{
    struct owned_request *replanned = owned_request_replan(hot->owned, catalog);
    if (replanned && owned_request_get_prefix(replanned)->hot.count > 0 &&
        bytes_equal(replanned->cache_key, hot->owned->cache_key)) {
        map_put(&hot->refresher->entries_by_key, replanned->cache_key, hot);
        owned_request_release(hot->owned);
        hot->owned = replanned;
    } else {
        owned_request_release(replanned);
        remove_hot_entry(hot);
    }
}

void hot_refresher_on_tick(struct hot_refresher *refresher, const struct database_state *state)
{
    int64_t now = clock_now();
    if (now < refresher->next_scan_at)
        return;
    refresher->next_scan_at = now + SCAN_INTERVAL;
    size_t replan_count = 0;
    for (struct hot_entry *hot = LIST_FIRST(&refresher->entries), *next; hot; hot = next) {
        next = LIST_NEXT(hot, list_entry);
        if (hot->is_refreshing || now < hot->next_check_at)
            continue;
        bool has_current_plan = hot->owned->request.plan->catalog == state->catalog;
        if (clock_wall() > hot->hot_until)
            remove_hot_entry(hot);
        else if (has_current_plan && refresher->running_count < MAX_RUNNING_REFRESHES)
            refresh_if_due(hot, state);
        else if (!has_current_plan && replan_count++ < MAX_REPLANS_PER_SCAN)
            replan_hot_entry(hot, state->catalog);
    }
}

void hot_refresher_for_each(const struct hot_refresher *refresher, hot_entry_visitor *visit,
                            void *context)
{
    const struct hot_entry *hot;
    LIST_FOREACH (hot, &refresher->entries, list_entry)
        visit(context, hot->owned, hot->hot_until);
}
