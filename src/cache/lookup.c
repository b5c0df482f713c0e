/* The steps of a read, in order: see cache_read at the end. A hit never leaves this thread. */
#include "cache/lookup.h"

#include "base/hash.h"
#include "base/memory.h"
#include "cache/fallback.h"
#include "cache/key_rules.h"
#include "cache/prefix_private.h"
#include "cache/verify.h"
#include "protocol/codec.h"
#include "storage/expiry.h"

#include <stdio.h>

static constexpr int64_t REFRESH_RETRY_INTERVAL = SECOND;

struct lookup {
    struct cache_client *client; /* nullptr for cache_explain */
    struct cache_thread_context *thread;
    struct database *database;
    const struct request *request;
    const struct prefix *prefix;
    const struct prefix_private *prefix_private;
    struct prefix_runtime *runtime;
    struct lookup_result *result;
    enum lookup_status status;
    int64_t now;
    bool is_describe;

    /* Set by the steps. */
    bool is_stream_behind; /* the rows barrier is overdue, so no existing entry can be trusted */
    bool replaces_relay;   /* the client cannot relay, so it gets a new load */
    bool is_hot;
    const struct database_state *state;
    uint64_t required_lsn;
    struct waiter *prefetch; /* that was submitted for this read */
};

/* Each step returns true if it has completed the lookup, which it does through this function. */
static bool complete_lookup(struct lookup *lookup, enum lookup_status status)
{
    lookup->status = status;
    return true;
}

static bool relay_read(struct lookup *lookup, enum relay_reason reason)
{
    lookup->result->reason = reason;
    return complete_lookup(lookup, LOOKUP_RELAY);
}

static bool can_relay(const struct lookup *lookup)
{
    return !lookup->client || !lookup->client->cannot_relay;
}

static bool relay_or_load(struct lookup *lookup, enum relay_reason reason)
{
    lookup->replaces_relay = !can_relay(lookup);
    return can_relay(lookup) && relay_read(lookup, reason);
}

static struct bytes get_row_key_texts(const struct lookup *lookup)
{
    return buffer_bytes(&lookup->thread->row_keys.texts);
}

static bool should_verify(const struct lookup *lookup, enum prefix_counter source)
{
    constexpr uint64_t RESOLUTION = 1 << 30;
    return lookup->prefix->verify > 0 && source != COUNT_ANSWER_LOAD &&
           source != COUNT_ANSWER_FALLBACK && freshness_depends_on_rows(lookup->request) &&
           (double)random_below(RESOLUTION) < lookup->prefix->verify * RESOLUTION;
}

static bool serve_entry(struct lookup *lookup, const struct entry *entry,
                        enum prefix_counter source)
{
    lookup->result->entry = entry;
    if (lookup->is_describe)
        return complete_lookup(lookup, LOOKUP_ENTRY);
    request_increment_counter(lookup->request, source);
    if (source == COUNT_ANSWER_LOCAL || source == COUNT_ANSWER_BLOOM)
        event_loop_request_busy_poll(lookup->thread->loop);
    if (should_verify(lookup, source))
        verify_hit(lookup->database, lookup->runtime, lookup->request, entry,
                   source == COUNT_ANSWER_BLOOM);
    return complete_lookup(lookup, LOOKUP_ENTRY);
}

static void set_message(struct lookup *lookup, const char *action, const char *cause,
                        const char *option)
{
    snprintf(lookup->thread->message, sizeof lookup->thread->message,
             "seawall %s prefix %s: %s (%s)", action, lookup->prefix->name, cause, option);
    lookup->result->message = lookup->thread->message;
}

static bool refuse_read(struct lookup *lookup, const char *sqlstate, const char *cause,
                        const char *option)
{
    set_message(lookup, "refused a read of", cause, option);
    lookup->result->sqlstate = sqlstate;
    lookup->result->refusing_rule = option;
    return complete_lookup(lookup, LOOKUP_REFUSED);
}

static void record_first_key(const struct lookup *lookup, struct top_keys *table,
                             struct bytes row_keys)
{
    struct cursor cursor = cursor_from_bytes(row_keys);
    if (row_keys.size > 0)
        top_keys_record(table, lookup->runtime->name, cursor_read_value(&cursor));
}

static void record_refused_key(const struct lookup *lookup, enum prefix_counter rule)
{
    request_increment_counter(lookup->request, rule);
    record_first_key(lookup, lookup->database->refused_keys, get_row_key_texts(lookup));
}

static void record_absent_key(const struct lookup *lookup, struct bytes row_keys)
{
    record_first_key(lookup, lookup->database->absent_keys, row_keys);
}

/* The waiter's load was refused, so the prefix's `fallback` option decides. */
static bool apply_fallback(struct lookup *lookup, const struct waiter *waiter)
{
    static const struct {
        const char *cause;
        const char *option;
    } rules[] = {
        [COUNT_REFUSED_QUEUE] = {"too many loads are waiting", "load_queue"},
        [COUNT_REFUSED_DEADLINE] = {"its load took too long", "load_deadline"},
        [COUNT_REFUSED_PRIORITY] = {"more important loads are waiting", "priority"},
        [COUNT_REFUSED_BREAKER] = {"its loads are failing or slow", "breaker"},
        [COUNT_REFUSED_SWITCH] = {"an operator has stopped its loads", "fallback switch"},
    };
    const struct prefix *prefix = lookup->prefix;
    auto rule = rules[waiter->refusal_rule];
    request_increment_counter(lookup->request, waiter->refusal_rule);
    struct freshness_requirement requirement = waiter->requirement;
    requirement.stale_period = prefix->max_stale;
    unsigned defects = waiter->entry
                           ? freshness_check(waiter->entry->validity, requirement, lookup->now)
                           : FRESHNESS_PURGED;
    /* An entry that has only expired is still the right answer. */
    if (prefix->consistency != CONSISTENCY_UNTIL_EXPIRY &&
        !(defects & (FRESHNESS_PURGED | FRESHNESS_INVALIDATED)))
        return serve_entry(lookup, cache_defer_release(lookup->thread, entry_retain(waiter->entry)),
                           COUNT_ANSWER_LOCAL);

    struct entry *entry = nullptr;
    if (prefix->fallback == FALLBACK_STALE &&
        !(defects & (FRESHNESS_PURGED | FRESHNESS_PAST_STALE_PERIOD)))
        entry = entry_retain(waiter->entry);
    else if (prefix_has_synthetic_fallback(prefix) && !lookup->is_describe)
        entry = fallback_build_entry(lookup->database->shard->local_cache, lookup->request);
    if (!entry)
        return refuse_read(lookup, "53000", rule.cause, rule.option);
    set_message(lookup, "gave a fallback answer for", rule.cause, rule.option);
    return serve_entry(lookup, cache_defer_release(lookup->thread, entry), COUNT_ANSWER_FALLBACK);
}

static bool apply_fetch_result(struct lookup *lookup, struct waiter *waiter)
{
    if (waiter->result == FETCH_RESULT_RELAY)
        return relay_read(lookup, waiter->relay_reason);
    if (waiter->result == FETCH_RESULT_REFUSED)
        return apply_fallback(lookup, waiter);
    const struct entry *entry = cache_defer_release(lookup->thread, waiter->entry);
    waiter->entry = nullptr;
    if (entry->row_count == 0)
        record_absent_key(lookup, waiter->owned->row_keys.texts);
    return serve_entry(lookup, entry, waiter->source);
}

/* Completes a read that was resumed after its miss, unless its plan has changed meanwhile. */
static bool collect_fetch_result(struct lookup *lookup)
{
    struct cache_client *client = lookup->client;
    struct waiter *waiter = client->waiter;
    if (!waiter)
        return false;
    client->waiter = nullptr;
    const struct request *submitted = &waiter->owned->request;
    bool is_same_read = submitted->kind == lookup->request->kind &&
                        digest_equal(&submitted->plan->digest, &lookup->request->plan->digest);
    client->is_retrying = is_same_read && client->cannot_relay && !client->is_retrying &&
                          waiter->result == FETCH_RESULT_RELAY &&
                          waiter->relay_reason == RELAY_LOAD_FAILED;
    if (client->is_retrying)
        read_barrier_restart(&client->barrier);
    bool is_complete = is_same_read && !client->is_retrying && apply_fetch_result(lookup, waiter);
    waiter_free(waiter);
    return is_complete;
}

static bool check_bypass_switch(struct lookup *lookup)
{
    return prefix_runtime_has_switch_on(lookup->runtime, SWITCH_BYPASS) &&
           relay_or_load(lookup, RELAY_BYPASS);
}

static bool check_row_keys(struct lookup *lookup)
{
    struct row_keys *keys = &lookup->thread->row_keys;
    enum key_extraction_status outcome = request_read_row_keys(lookup->request, keys);
    const char *option =
        key_rules_check(lookup->prefix, &lookup->prefix_private->denied_keys, keys, outcome);
    if (!option)
        return outcome != KEYS_EXTRACTED && relay_read(lookup, RELAY_KEY);
    if (lookup->client)
        record_refused_key(lookup, COUNT_REFUSED_KEY);
    return refuse_read(
        lookup, "22023",
        outcome == KEYS_MALFORMED ? "the key is malformed" : "the key is not allowed", option);
}

static bool check_ban(struct lookup *lookup)
{
    if (!lookup->client || lookup->is_describe ||
        !client_limiter_is_banned(lookup->database->client_limiter, lookup->client->address))
        return false;
    request_increment_counter(lookup->request, COUNT_REFUSED_CLIENT);
    return refuse_read(lookup, "53400", "this client's address is banned", "ban");
}

static void on_barriers_finished(struct barrier_waiter *waiter, unsigned passed)
{
    struct cache_client *client = CONTAINER_OF(waiter, struct cache_client, barrier.waiter);
    read_barrier_finish_wait(&client->barrier, passed);
    client->resume(client);
}

static bool wait_for_barriers(struct lookup *lookup)
{
    struct cache_client *client = lookup->client;
    int64_t max_lag = lookup->request->plan->catalog->config->max_lag;
    if (!client)
        return barriers_get_lag(database_get_barriers(lookup->database), BARRIER_CATALOG) >
                   max_lag &&
               relay_read(lookup, RELAY_NO_CATALOG);
    database_record_read(lookup->database, lookup->now);
    client->barrier.waiter.done = on_barriers_finished;
    enum read_barrier_status status = read_barrier_check(
        &client->barrier, lookup->thread->barrier_wait_queue, lookup->prefix->consistency, max_lag);
    if (status == READ_BARRIER_WAITING)
        return complete_lookup(lookup, LOOKUP_WAIT);
    lookup->is_stream_behind = status != READ_BARRIER_PASSED;
    return status == READ_BARRIER_CATALOG_BEHIND && relay_or_load(lookup, RELAY_NO_CATALOG);
}

/* The state is read after the barriers, so that it includes what they waited for. */
static bool compute_required_lsn(struct lookup *lookup)
{
    const struct request *request = lookup->request;
    lookup->state = database_get_state(lookup->database);
    if (lookup->state->catalog != request->plan->catalog)
        return complete_lookup(lookup, LOOKUP_REPLAN);
    if (lookup->state->has_stream_failed &&
        lookup->prefix->consistency != CONSISTENCY_UNTIL_EXPIRY && can_relay(lookup))
        return relay_read(lookup, RELAY_NO_FEED);
    bool needs_new_load =
        lookup->replaces_relay || (lookup->is_stream_behind && freshness_depends_on_rows(request));
    lookup->required_lsn =
        needs_new_load
            ? LSN_UNKNOWN
            : freshness_get_required_lsn(request, row_key_list_from_keys(&lookup->thread->row_keys),
                                         lookup->state);
    return false;
}

/* The steps that decide whether the cache takes the read at all. */
static bool check_preconditions(struct lookup *lookup)
{
    return check_bypass_switch(lookup) || check_row_keys(lookup) || check_ban(lookup) ||
           wait_for_barriers(lookup) || compute_required_lsn(lookup);
}

/* Applies the client_misses option to a miss or an absent key. */
static bool check_miss_rate(struct lookup *lookup)
{
    if (lookup->prefix->client_misses.count == 0 || lookup->is_describe ||
        client_limiter_record_miss(lookup->database->client_limiter, lookup->client->address,
                                   lookup->prefix))
        return false;
    record_refused_key(lookup, COUNT_REFUSED_CLIENT);
    return refuse_read(lookup, "53400", "this client has had too many misses and absent keys",
                       "client_misses");
}

static bool wait_for_prefetch(struct lookup *lookup)
{
    struct prefetch_queue *queue = &lookup->client->prefetches;
    struct waiter *waiter = prefetch_queue_get_first(queue);
    if (waiter && bytes_equal(waiter->owned->cache_key, buffer_bytes(&lookup->thread->cache_key)))
        lookup->prefetch = waiter;
    /* A waiter has an owner until it is complete. */
    queue->is_first_awaited = lookup->prefetch && lookup->prefetch->owner;
    return queue->is_first_awaited && complete_lookup(lookup, LOOKUP_WAIT);
}

/* Repeats the reply that PostgreSQL gave this role for this statement with another absent key. */
static bool check_bloom_filter(struct lookup *lookup)
{
    struct cache_thread_context *thread = lookup->thread;
    if (lookup->is_describe || lookup->required_lsn == LSN_UNKNOWN ||
        !freshness_proves_empty_result(lookup->request, row_key_list_from_keys(&thread->row_keys),
                                       lookup->state))
        return false;
    request_build_statement_key(&thread->statement_key, lookup->request,
                                STATEMENT_KEY_EMPTY_RESULT);
    const struct entry *entry = local_cache_find(lookup->database->shard->local_cache,
                                                 buffer_bytes(&thread->statement_key));
    if (!entry)
        return false;
    record_absent_key(lookup, get_row_key_texts(lookup));
    return check_miss_rate(lookup) || serve_entry(lookup, entry, COUNT_ANSWER_BLOOM);
}

/* Returns whether the key is hot. */
static bool record_key_access(const struct lookup *lookup)
{
    const struct row_keys *keys = &lookup->thread->row_keys;
    if (lookup->prefix->hot.count == 0 || lookup->is_describe)
        return false;
    uint64_t hash = keys->count == 1 ? row_keys_get_hashes(keys)[0]
                                     : hash_stable(buffer_bytes(&lookup->thread->cache_key), 0);
    return hot_key_detector_record_read(lookup->database->hot_keys,
                                        hash ^ lookup->runtime->name_hash, lookup->prefix->hot);
}

/* Purges before `not_before` may be left out of the result, which saves a hit their lookup. */
static struct freshness_requirement get_requirement(const struct lookup *lookup, int64_t not_before)
{
    return (struct freshness_requirement){
        .required_lsn = lookup->required_lsn,
        .min_load_time =
            lookup->is_describe
                ? 0
                : purge_table_get_time(lookup->database->purges, lookup->runtime->name_hash,
                                       get_row_key_texts(lookup), not_before),
        .stale_period = expiry_get_stale_period(lookup->prefix),
    };
}

/* Returns nullptr if an argument is not deterministic. */
static struct waiter *create_waiter(const struct lookup *lookup)
{
    struct owned_request *owned =
        owned_request_copy(lookup->request, row_key_list_from_keys(&lookup->thread->row_keys),
                           buffer_bytes(&lookup->thread->cache_key));
    if (!owned)
        return nullptr;
    struct waiter *waiter = waiter_new(owned, lookup->runtime, get_requirement(lookup, 0));
    waiter->is_hot = waiter->extends_hot_ttl = lookup->is_hot;
    return waiter;
}

/* Sets *time to `new_time` if it is below `limit`. Of several threads, only one succeeds. */
static bool try_advance_time(_Atomic int64_t *time, int64_t limit, int64_t new_time)
{
    int64_t old_time = *time;
    return old_time < limit && atomic_compare_exchange_strong(time, &old_time, new_time);
}

/* Has the loader thread refresh an expired entry, or extend the hot TTL of a hot one. */
static void submit_refresh(const struct lookup *lookup, struct entry *entry, bool is_expired)
{
    int64_t now = lookup->now;
    int64_t hot_ttl = lookup->prefix->hot_ttl;
    bool refreshes = is_expired && try_advance_time(&entry->refresh_requested_at,
                                                    now - REFRESH_RETRY_INTERVAL, now);
    bool extends_hot_ttl =
        lookup->is_hot &&
        try_advance_time(&entry->hot_until, now + hot_ttl - hot_ttl / 8, now + hot_ttl);
    struct waiter *waiter = refreshes || extends_hot_ttl ? create_waiter(lookup) : nullptr;
    if (!waiter)
        return;
    waiter->is_background = true;
    waiter->requirement.stale_period = 0;
    cache_shard_submit(lookup->database->shard, waiter);
}

/* A relay is correct whatever has changed. A client that cannot relay gets an error in its place,
 * so for that client the marker must not be invalidated. */
static bool check_oversized_marker(struct lookup *lookup, const struct entry *marker,
                                   unsigned defects)
{
    unsigned ignored_defects = can_relay(lookup) ? FRESHNESS_INVALIDATED : 0;
    return (defects & ~ignored_defects) == 0 &&
           lookup->prefix->max_entry_size <= marker->exceeded_size &&
           relay_read(lookup, RELAY_OVERSIZED);
}

/* Serves the entry, which may be nullptr, if it is fresh enough for this read. */
static bool try_entry(struct lookup *lookup, struct entry *entry, enum prefix_counter source)
{
    if (!entry)
        return false;
    unsigned defects = freshness_check(
        entry->validity, get_requirement(lookup, entry->validity.load_started_at), lookup->now);
    if (entry->is_oversized)
        return check_oversized_marker(lookup, entry, defects);
    if (!freshness_permits_serving(defects))
        return false;
    if (lookup->is_hot || defects != 0)
        submit_refresh(lookup, entry, defects != 0);
    if (entry->row_count == 0 && !lookup->is_describe) {
        record_absent_key(lookup, get_row_key_texts(lookup));
        if (check_miss_rate(lookup))
            return true;
    }
    return serve_entry(lookup, entry, source);
}

static bool check_prefetched_entry(struct lookup *lookup)
{
    const struct waiter *waiter = lookup->prefetch;
    if (!waiter)
        return false;
    struct entry *entry = waiter->result == FETCH_RESULT_ENTRY ? waiter->entry : nullptr;
    enum prefix_counter source = waiter->source;
    if (entry)
        cache_defer_release(lookup->thread, entry_retain(entry));
    prefetch_queue_pop(&lookup->client->prefetches);
    return try_entry(lookup, entry, source);
}

static bool check_local_tier(struct lookup *lookup)
{
    struct entry *entry = local_cache_find(lookup->database->shard->local_cache,
                                           buffer_bytes(&lookup->thread->cache_key));
    return try_entry(lookup, entry, COUNT_ANSWER_LOCAL);
}

static void on_fetch_complete(struct waiter *waiter)
{
    struct cache_client *client = waiter_take_owner(waiter);
    if (client)
        client->resume(client);
}

/* A load runs under the client's own login, so without its credentials a miss is relayed. */
static bool check_credentials(struct lookup *lookup)
{
    return !database_check_credentials(lookup->database, lookup->request->plan->context->login) &&
           relay_read(lookup, RELAY_ROLE);
}

/* The miss continues in loader/fetch_coordinator.c. */
static bool submit_fetch(struct lookup *lookup)
{
    struct cache_client *client = lookup->client;
    client->waiter = create_waiter(lookup);
    if (!client->waiter)
        return relay_read(lookup, RELAY_VALUE);
    if (lookup->prefetch)
        client->prefetches.last_wasted_at = lookup->now;
    cache_client_submit(client, client->waiter, on_fetch_complete);
    return complete_lookup(lookup, LOOKUP_WAIT);
}

static struct lookup init_lookup(struct cache_thread_context *thread, const struct request *request,
                                 struct lookup_result *result)
{
    const struct prefix_private *prefix_private =
        prefix_private_get(thread->database, request->plan);
    *result = (struct lookup_result){};
    return (struct lookup){
        .thread = thread,
        .database = thread->database,
        .request = request,
        .prefix = request_get_prefix(request),
        .prefix_private = prefix_private,
        .runtime = prefix_private->runtime,
        .result = result,
        .now = clock_wall(),
        .is_describe = request->kind == REQUEST_DESCRIBE,
    };
}

static void run_steps(struct lookup *lookup)
{
    if (collect_fetch_result(lookup))
        return;
    request_build_cache_key(&lookup->thread->cache_key, lookup->request);
    local_cache_prefetch(lookup->database->shard->local_cache,
                         buffer_bytes(&lookup->thread->cache_key));
    if (check_preconditions(lookup) || wait_for_prefetch(lookup) || check_bloom_filter(lookup))
        return;
    lookup->is_hot = record_key_access(lookup);
    if (check_prefetched_entry(lookup) || check_local_tier(lookup) || check_miss_rate(lookup) ||
        check_credentials(lookup))
        return;
    submit_fetch(lookup);
}

[[gnu::flatten]] enum lookup_status
cache_read(struct cache_client *client, const struct request *request, struct lookup_result *result)
{
    struct lookup lookup = init_lookup(client->thread, request, result);
    lookup.client = client;
    run_steps(&lookup);
    if (lookup.status == LOOKUP_WAIT || lookup.status == LOOKUP_REPLAN)
        return lookup.status;
    if (!lookup.is_describe)
        prefetch_queue_finish_read(&client->prefetches);
    read_barrier_finish_read(&client->barrier);
    return lookup.status;
}

enum lookup_status cache_explain(struct cache_thread_context *thread, const struct request *request,
                                 struct lookup_result *result)
{
    struct lookup lookup = init_lookup(thread, request, result);
    if (!check_preconditions(&lookup) &&
        !arguments_are_deterministic(&request->arguments, request->plan))
        relay_read(&lookup, RELAY_VALUE);
    return lookup.status;
}
