#include "loader/fetch_coordinator.h"

#include "base/epoch.h"
#include "base/memory.h"
#include "invalidation/barrier.h"
#include "loader/cache_insert.h"

/* How long a load that has lost its waiters may run on, to fill the cache. */
static constexpr int64_t ABANDONED_LOAD_TIMEOUT = 30 * SECOND;

static struct waiter *pop_waiter(struct waiter_list *waiters)
{
    struct waiter *waiter = TAILQ_FIRST(waiters);
    if (waiter)
        TAILQ_REMOVE(waiters, waiter, list_entry);
    return waiter;
}

static void complete_with_entry(struct waiter *waiter, const struct entry *entry,
                                enum prefix_counter source)
{
    waiter->result = FETCH_RESULT_ENTRY;
    waiter->entry = entry_retain(entry);
    waiter->source = source;
    /* A hit on an expired or hot entry submits a background waiter without a loop. */
    bool is_client_read = !waiter->is_background || !waiter->loop;
    const struct fetch_observer *observer = &waiter->coordinator->observer;
    if (is_client_read && waiter->owned->request.kind != REQUEST_DESCRIBE)
        observer->on_read_served(observer->context, waiter->owned);
    waiter_complete(waiter);
}

static void complete_with_refusal(struct waiter *waiter, const struct pending_fetch *fetch,
                                  enum prefix_counter rule)
{
    waiter->result = FETCH_RESULT_REFUSED;
    waiter->entry = fetch->stale_entry ? entry_retain(fetch->stale_entry) : nullptr;
    waiter->refusal_rule = rule;
    waiter_complete(waiter);
}

static void complete_with_relay(struct waiter *waiter, enum load_outcome outcome)
{
    waiter->result = FETCH_RESULT_RELAY;
    waiter->relay_reason = outcome == LOAD_OVERSIZED  ? RELAY_OVERSIZED
                           : outcome == LOAD_NO_LOGIN ? RELAY_ROLE
                                                      : RELAY_LOAD_FAILED;
    waiter->is_permanent_failure = outcome == LOAD_OVERSIZED || outcome == LOAD_REJECTED;
    waiter_complete(waiter);
}

static bool on_redis_entry(struct redis_lookup *lookup, struct entry *entry);
static void on_load_required(struct redis_lookup *lookup);

static struct pending_fetch *create_fetch(struct fetch_coordinator *coordinator,
                                          const struct waiter *waiter)
{
    static const struct redis_lookup_callbacks callbacks = {on_redis_entry, on_load_required};
    struct pending_fetch *fetch = pending_fetch_new(waiter->owned, waiter->runtime);
    fetch->coordinator = coordinator;
    fetch->redis_lookup = (struct redis_lookup){
        .callbacks = &callbacks,
        .loop = coordinator->loop,
        .cache = coordinator->redis_cache,
        .owned = fetch->owned,
        .miss_streak = &fetch->runtime->redis_miss_streak,
    };
    map_put(&coordinator->fetches_by_key, fetch->owned->cache_key, fetch);
    LIST_INSERT_HEAD(&coordinator->fetches, fetch, list_entry);
    return fetch;
}

static void start_fetch(struct pending_fetch *fetch)
{
    if (TAILQ_FIRST(&fetch->waiters)->requirement.required_lsn == LSN_UNKNOWN ||
        !redis_cache_admits(fetch->coordinator->redis_cache, &fetch->owned->request,
                            fetch->is_hot)) {
        load_scheduler_submit(fetch->coordinator->scheduler, fetch);
        return;
    }
    pending_fetch_set_state(fetch, FETCH_IN_REDIS);
    redis_lookup_start(&fetch->redis_lookup, fetch->stale_entry);
}

/* Frees the fetch. Its next_waiters, if any, share a new one. */
static void end_fetch(struct pending_fetch *fetch)
{
    struct fetch_coordinator *coordinator = fetch->coordinator;
    map_remove(&coordinator->fetches_by_key, fetch->owned->cache_key);
    LIST_REMOVE(fetch, list_entry);
    struct pending_fetch *successor = nullptr;
    if (!TAILQ_EMPTY(&fetch->next_waiters)) {
        successor = create_fetch(coordinator, TAILQ_LAST(&fetch->next_waiters, waiter_list));
        successor->is_hot = fetch->is_hot;
        TAILQ_CONCAT(&successor->waiters, &fetch->next_waiters, list_entry);
    }
    pending_fetch_set_state(fetch, FETCH_IDLE);
    pending_fetch_free(fetch);
    if (successor)
        start_fetch(successor);
}

static void join_fetch(struct pending_fetch *fetch, struct waiter *waiter)
{
    pending_fetch_add_waiter(fetch, waiter);
    if (waiter->is_background)
        return;
    if (!pending_fetch_is_describe(fetch))
        request_increment_counter(&waiter->owned->request, COUNT_MERGED);
    load_scheduler_promote(fetch->coordinator->scheduler, fetch);
}

static void on_waiter_arrived(struct task *task)
{
    struct waiter *waiter = CONTAINER_OF(task, struct waiter, task);
    struct fetch_coordinator *coordinator = waiter->coordinator;
    struct bytes cache_key = waiter->owned->cache_key;
    waiter->arrived_at = clock_now();
    /* Another fetch may have stored the entry since the submitter's miss. */
    struct entry *entry = local_cache_find(coordinator->local_cache, cache_key);
    if (entry && entry->is_oversized)
        entry = nullptr;
    if (waiter->extends_hot_ttl)
        coordinator->observer.on_hot_read(coordinator->observer.context, waiter->owned, entry);
    if (entry && freshness_check(entry->validity, waiter->requirement, clock_wall()) == 0) {
        complete_with_entry(waiter, entry, COUNT_ANSWER_LOCAL);
        return;
    }
    struct pending_fetch *fetch = map_get(&coordinator->fetches_by_key, cache_key);
    if (fetch) {
        join_fetch(fetch, waiter);
        return;
    }
    fetch = create_fetch(coordinator, waiter);
    if (entry)
        pending_fetch_keep_stale_entry(fetch, entry);
    pending_fetch_add_waiter(fetch, waiter);
    start_fetch(fetch);
}

void fetch_coordinator_submit(struct fetch_coordinator *coordinator, struct waiter *waiter)
{
    waiter->coordinator = coordinator;
    event_loop_post(coordinator->loop, &waiter->task, on_waiter_arrived);
}

static void report_stored_entry(const struct pending_fetch *fetch, struct entry *entry)
{
    const struct fetch_observer *observer = &fetch->coordinator->observer;
    observer->on_entry_stored(observer->context, entry);
}

/* Under logical expiry the readers got an expired entry, and the fetch continues to replace it. */
static void add_refresh_waiter(struct pending_fetch *fetch, uint64_t required_lsn,
                               const struct entry *expired_entry)
{
    struct waiter *waiter = waiter_new(
        owned_request_retain(fetch->owned), fetch->runtime,
        (struct freshness_requirement){.required_lsn = required_lsn,
                                       .min_load_time = expired_entry->validity.load_started_at});
    waiter->coordinator = fetch->coordinator;
    waiter->is_background = true;
    waiter->arrived_at = clock_now();
    pending_fetch_add_waiter(fetch, waiter);
}

static bool on_redis_entry(struct redis_lookup *lookup, struct entry *entry)
{
    struct pending_fetch *fetch = CONTAINER_OF(lookup, struct pending_fetch, redis_lookup);
    int64_t now = clock_wall();
    struct waiter_list satisfied = TAILQ_HEAD_INITIALIZER(satisfied);
    for (struct waiter *waiter = TAILQ_FIRST(&fetch->waiters), *next; waiter; waiter = next) {
        next = TAILQ_NEXT(waiter, list_entry);
        if (waiter_accepts(waiter, entry, now)) {
            TAILQ_REMOVE(&fetch->waiters, waiter, list_entry);
            TAILQ_INSERT_TAIL(&satisfied, waiter, list_entry);
        }
    }
    pending_fetch_keep_stale_entry(fetch, entry);
    if (!TAILQ_EMPTY(&satisfied)) {
        cache_insert_local(fetch->coordinator->local_cache, fetch, entry);
        report_stored_entry(fetch, entry);
        if (now >= entry->validity.expires_at && TAILQ_EMPTY(&fetch->waiters))
            add_refresh_waiter(fetch, TAILQ_LAST(&satisfied, waiter_list)->requirement.required_lsn,
                               entry);
    }
    for (struct waiter *waiter; (waiter = pop_waiter(&satisfied));)
        complete_with_entry(waiter, entry, COUNT_ANSWER_REDIS);
    if (!TAILQ_EMPTY(&fetch->waiters))
        return false;
    end_fetch(fetch);
    return true;
}

static void on_load_required(struct redis_lookup *lookup)
{
    struct pending_fetch *fetch = CONTAINER_OF(lookup, struct pending_fetch, redis_lookup);
    pending_fetch_set_state(fetch, FETCH_IDLE);
    load_scheduler_submit(fetch->coordinator->scheduler, fetch);
}

static void on_load_refused(struct pending_fetch *fetch, enum prefix_counter rule)
{
    for (struct waiter *waiter; (waiter = pop_waiter(&fetch->waiters));)
        complete_with_refusal(waiter, fetch, rule);
    end_fetch(fetch);
}

/* The load's snapshot will include every commit below the visible LSN that is read here. */
static void on_load_started(struct pending_fetch *fetch)
{
    epoch_enter();
    const struct database_state *state = invalidation_get_state(fetch->coordinator->invalidation);
    fetch->is_storable = freshness_get_required_lsn(&fetch->owned->request, fetch->owned->row_keys,
                                                    state) != LSN_UNKNOWN;
    fetch->validity = (struct entry_validity){
        .valid_lsn = fetch->is_storable && state->invalidation_table
                         ? state->invalidation_table->visible_lsn
                         : 0,
        .load_started_at = clock_read(CLOCK_REALTIME),
        .expires_at = DURATION_NEVER,
    };
    epoch_leave();
    const struct waiter *first_waiter = TAILQ_FIRST(&fetch->waiters);
    fetch->is_refresh = first_waiter && first_waiter->is_background && fetch->stale_entry;
    pending_fetch_set_state(fetch, FETCH_LOADING);
}

static void count_false_positive(const struct pending_fetch *fetch)
{
    const struct owned_request *owned = fetch->owned;
    epoch_enter();
    const struct database_state *state = invalidation_get_state(fetch->coordinator->invalidation);
    const struct cache_plan *plan = owned->request.plan;
    const struct bloom_filter *filter = state->catalog == plan->catalog
                                            ? state->keyspaces[plan->resolved_prefix->index].filter
                                            : nullptr;
    if (filter && owned->row_keys.count == 1 &&
        bloom_filter_may_contain(filter, owned->row_keys.hashes[0]))
        request_increment_counter(&owned->request, COUNT_FALSE_POSITIVES);
    epoch_leave();
}

static void deliver_loaded_entry(struct pending_fetch *fetch, struct entry *entry)
{
    cache_insert_loaded(fetch->coordinator->local_cache, fetch, entry);
    if (fetch->is_storable && !pending_fetch_is_describe(fetch)) {
        report_stored_entry(fetch, entry);
        if (entry->row_count == 0)
            count_false_positive(fetch);
    }
    for (struct waiter *waiter; (waiter = pop_waiter(&fetch->waiters));)
        complete_with_entry(waiter, entry, COUNT_ANSWER_LOAD);
}

/* Clients send the statement themselves, unless the circuit breaker protects the server. */
static void deliver_failure(struct pending_fetch *fetch, enum load_outcome outcome)
{
    bool is_relayed = outcome == LOAD_OVERSIZED || outcome == LOAD_REJECTED ||
                      outcome == LOAD_NO_LOGIN || fetch->runtime->breaker.state == BREAKER_CLOSED;
    if (outcome == LOAD_OVERSIZED)
        cache_insert_oversized_marker(fetch->coordinator->local_cache, fetch);
    for (struct waiter *waiter; (waiter = pop_waiter(&fetch->waiters));) {
        if (is_relayed)
            complete_with_relay(waiter, outcome);
        else
            complete_with_refusal(waiter, fetch, COUNT_REFUSED_BREAKER);
    }
}

static bool should_retry(const struct pending_fetch *fetch, enum load_outcome outcome)
{
    return !TAILQ_EMPTY(&fetch->waiters) &&
           (outcome == LOAD_SKIPPED || outcome == LOAD_CANCELLED || outcome == LOAD_PREEMPTED ||
            (outcome == LOAD_LOST && !fetch->is_retry));
}

static void on_load_finished(struct pending_fetch *fetch, enum load_outcome outcome,
                             struct entry *entry)
{
    struct load_scheduler *scheduler = fetch->coordinator->scheduler;
    load_scheduler_finish_load(fetch, outcome);
    if (should_retry(fetch, outcome)) {
        fetch->is_retry |= outcome == LOAD_LOST;
        TAILQ_CONCAT(&fetch->waiters, &fetch->next_waiters, list_entry);
        load_scheduler_submit(scheduler, fetch);
        return;
    }
    if (outcome == LOAD_DONE)
        deliver_loaded_entry(fetch, entry);
    else
        deliver_failure(fetch, outcome);
    entry_release(entry);
    end_fetch(fetch);
    load_scheduler_dispatch(scheduler);
}

static void on_catalog_outdated(void *context)
{
    struct fetch_coordinator *coordinator = context;
    barriers_require(&coordinator->invalidation->barriers, BARRIER_CATALOG);
}

static void on_connection_freed(void *context)
{
    load_scheduler_dispatch(((struct fetch_coordinator *)context)->scheduler);
}

void fetch_coordinator_init(struct fetch_coordinator *coordinator,
                            const struct role_connection_environment *environment,
                            unsigned connection_count)
{
    static const struct load_callbacks callbacks = {on_load_started, on_load_finished,
                                                    on_catalog_outdated, on_connection_freed};
    coordinator->pool = load_pool_new(environment, connection_count, &callbacks, coordinator);
    coordinator->scheduler = load_scheduler_new(coordinator->pool, on_load_refused);
}

/* Completes the waiters that were abandoned or have waited longer than load_deadline. */
static void expire_waiters(struct pending_fetch *fetch, struct waiter_list *waiters, int64_t now)
{
    int64_t timeout = pending_fetch_get_prefix(fetch)->load_deadline;
    for (struct waiter *waiter = TAILQ_FIRST(waiters), *next; waiter; waiter = next) {
        next = TAILQ_NEXT(waiter, list_entry);
        bool is_abandoned = waiter->is_abandoned;
        if (!is_abandoned && (timeout == 0 || now - waiter->arrived_at <= timeout))
            continue;
        if (!is_abandoned)
            fetch->abandonment = ABANDONMENT_DEADLINE;
        else if (fetch->abandonment != ABANDONMENT_DEADLINE)
            fetch->abandonment = waiter->is_aborted ? ABANDONMENT_ABORTED : ABANDONMENT_NONE;
        TAILQ_REMOVE(waiters, waiter, list_entry);
        complete_with_refusal(waiter, fetch, COUNT_REFUSED_DEADLINE);
    }
}

/* Each of the next three returns false if it may have ended other fetches than `fetch`. */

static bool check_running_fetch(struct pending_fetch *fetch, int64_t now)
{
    int64_t duration = now - fetch->started_at;
    if (pending_fetch_is_aborted(fetch))
        redis_lookup_check_remote_waiters(&fetch->redis_lookup);
    if (duration > pending_fetch_get_prefix(fetch)->slow_load)
        load_scheduler_record_slow_load(fetch);
    if (fetch->state != FETCH_LOADING || pending_fetch_has_waiters(fetch) ||
        duration <= ABANDONED_LOAD_TIMEOUT)
        return true;
    load_pool_abort(fetch->coordinator->pool, fetch);
    return false;
}

static bool check_queued_fetch(struct pending_fetch *fetch)
{
    struct fetch_coordinator *coordinator = fetch->coordinator;
    if (!pending_fetch_has_waiters(fetch)) {
        load_scheduler_withdraw(fetch);
        end_fetch(fetch);
        return true;
    }
    if (load_scheduler_is_starved(coordinator->scheduler, fetch) &&
        load_pool_preempt(coordinator->pool))
        return false;
    load_scheduler_try_skip_queue(coordinator->scheduler, fetch);
    return true;
}

static bool check_fetch(struct pending_fetch *fetch, int64_t now)
{
    expire_waiters(fetch, &fetch->waiters, now);
    expire_waiters(fetch, &fetch->next_waiters, now);
    redis_lookup_on_tick(&fetch->redis_lookup, !TAILQ_EMPTY(&fetch->waiters));
    if (pending_fetch_has_connection(fetch))
        return check_running_fetch(fetch, now);
    if (fetch->state == FETCH_QUEUED)
        return check_queued_fetch(fetch);
    if (fetch->redis_lookup.state == REDIS_LOOKUP_AWAITING_POLL &&
        !pending_fetch_has_waiters(fetch))
        end_fetch(fetch);
    return true;
}

void fetch_coordinator_on_tick(struct fetch_coordinator *coordinator)
{
    int64_t now = clock_now();
    for (struct pending_fetch *fetch = LIST_FIRST(&coordinator->fetches), *next; fetch;
         fetch = next) {
        next = LIST_NEXT(fetch, list_entry);
        if (!check_fetch(fetch, now))
            break;
    }
    load_pool_on_tick(coordinator->pool);
    load_scheduler_dispatch(coordinator->scheduler);
}
