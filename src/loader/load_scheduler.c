#include "loader/load_scheduler.h"

#include "base/memory.h"

#include <assert.h>
#include <sys/param.h>

/* For each prefix. The load_queue option limits only the loads of clients. */
static constexpr size_t MAX_QUEUED_BACKGROUND_LOADS = 10000;

struct load_scheduler {
    struct load_pool *pool;
    load_refusal_callback *on_refused;
    LIST_HEAD(, prefix_runtime) queued_prefixes;
    bool is_dispatching;
};

struct load_scheduler *load_scheduler_new(struct load_pool *pool, load_refusal_callback *on_refused)
{
    struct load_scheduler *scheduler = memory_new(sizeof *scheduler);
    *scheduler = (struct load_scheduler){.pool = pool, .on_refused = on_refused};
    return scheduler;
}

/* Background loads may use half of the prefix's connections. */
static size_t get_connection_limit(const struct load_scheduler *scheduler,
                                   const struct prefix *prefix, bool is_background)
{
    size_t limit =
        prefix->load_limit ? prefix->load_limit : (load_pool_get_size(scheduler->pool) * 3 + 3) / 4;
    return is_background ? (limit + 1) / 2 : limit;
}

static int64_t get_burst_duration(struct rate rate)
{
    return MIN(rate.period, SECOND) / 10;
}

/* Background loads leave half of the burst to clients. */
static bool is_within_rate(const struct prefix_runtime *runtime, const struct prefix *prefix,
                           bool is_background)
{
    return prefix->load_rate.count == 0 ||
           rate_limiter_has_token(&runtime->load_limiter,
                                  is_background ? get_burst_duration(prefix->load_rate) / 2 : 0);
}

/* The last free connection is reserved for a prefix that has none, so slow prefixes cannot fill
 * the pool. */
static bool can_take_connection(const struct load_scheduler *scheduler,
                                const struct prefix_runtime *runtime, const struct prefix *prefix,
                                bool is_background)
{
    return runtime->running_count < get_connection_limit(scheduler, prefix, is_background) &&
           load_pool_count_free(scheduler->pool) > (runtime->running_count > 0 ? 1U : 0U);
}

/* `batch` is the result of load_pool_find_batch. */
static bool can_start(const struct load_scheduler *scheduler, const struct pending_fetch *fetch,
                      const struct load_connection *batch)
{
    const struct prefix *prefix = pending_fetch_get_prefix(fetch);
    return (pending_fetch_is_describe(fetch) ||
            is_within_rate(fetch->runtime, prefix, fetch->is_background)) &&
           (batch || can_take_connection(scheduler, fetch->runtime, prefix, fetch->is_background));
}

/* With `load_limit = auto`, a statement that has no load running may exceed the limit by one, so
 * that a slow or blocked statement does not delay the prefix's other statements. */
static bool can_skip_queue(const struct load_scheduler *scheduler,
                           const struct pending_fetch *fetch)
{
    const struct prefix *prefix = pending_fetch_get_prefix(fetch);
    return !fetch->is_background && prefix->load_limit == 0 &&
           fetch->runtime->running_count == get_connection_limit(scheduler, prefix, false) &&
           load_pool_count_free(scheduler->pool) > 1 &&
           is_within_rate(fetch->runtime, prefix, false) &&
           !load_pool_is_running_plan(scheduler->pool, fetch->owned->request.plan);
}

bool load_scheduler_has_capacity(const struct load_scheduler *scheduler,
                                 const struct prefix_runtime *runtime, const struct prefix *prefix,
                                 size_t submitted_count)
{
    return !prefix_runtime_has_switch_on(runtime, SWITCH_FALLBACK) &&
           !circuit_breaker_is_refusing(&runtime->breaker) && runtime->queue.length == 0 &&
           submitted_count < get_connection_limit(scheduler, prefix, true) &&
           is_within_rate(runtime, prefix, true) &&
           can_take_connection(scheduler, runtime, prefix, true);
}

bool load_scheduler_is_starved(const struct load_scheduler *scheduler,
                               const struct pending_fetch *fetch)
{
    const struct prefix *prefix = pending_fetch_get_prefix(fetch);
    return fetch == load_queue_get_first(&fetch->runtime->queue) && !fetch->is_background &&
           fetch->runtime->running_count == 0 && load_pool_count_free(scheduler->pool) == 0 &&
           clock_now() - fetch->started_at > prefix->slow_load &&
           is_within_rate(fetch->runtime, prefix, false);
}

static void enqueue_fetch(struct load_scheduler *scheduler, struct pending_fetch *fetch)
{
    if (fetch->runtime->queue.length == 0)
        LIST_INSERT_HEAD(&scheduler->queued_prefixes, fetch->runtime, scheduler_entry);
    pending_fetch_set_state(fetch, FETCH_QUEUED);
    load_queue_insert(&fetch->runtime->queue, fetch);
}

void load_scheduler_withdraw(struct pending_fetch *fetch)
{
    assert(fetch->state == FETCH_QUEUED);
    load_queue_remove(&fetch->runtime->queue, fetch);
    pending_fetch_set_state(fetch, FETCH_IDLE);
    if (fetch->runtime->queue.length == 0)
        LIST_REMOVE(fetch->runtime, scheduler_entry);
}

static void start_load(struct load_scheduler *scheduler, struct pending_fetch *fetch,
                       struct load_connection *batch)
{
    struct prefix_runtime *runtime = fetch->runtime;
    struct rate rate = pending_fetch_get_prefix(fetch)->load_rate;
    if (rate.count > 0 && !pending_fetch_is_describe(fetch))
        rate_limiter_consume(&runtime->load_limiter, rate, get_burst_duration(rate));
    pending_fetch_set_state(fetch, FETCH_CONNECTING);
    fetch->is_batch_member = batch;
    runtime->running_count += !fetch->is_batch_member;
    runtime->last_load_at = fetch->started_at;
    load_pool_run(scheduler->pool, fetch, batch);
}

static enum priority get_queue_priority(const struct prefix_runtime *runtime)
{
    return pending_fetch_get_prefix(load_queue_get_first(&runtime->queue))->priority;
}

/* Low-priority loads are shed while the pool is full and a client of a higher priority waits. */
static bool must_shed(const struct load_scheduler *scheduler, const struct pending_fetch *fetch)
{
    if (pending_fetch_get_prefix(fetch)->priority != PRIORITY_LOW ||
        load_pool_count_free(scheduler->pool) > 1)
        return false;
    const struct prefix_runtime *runtime;
    LIST_FOREACH (runtime, &scheduler->queued_prefixes, scheduler_entry)
        if (get_queue_priority(runtime) != PRIORITY_LOW &&
            load_queue_count_foreground(&runtime->queue) > 0)
            return true;
    return false;
}

static bool is_admitted_by_breaker(struct pending_fetch *fetch)
{
    if (fetch->is_probe)
        return true;
    enum breaker_decision decision =
        circuit_breaker_request_load(&fetch->runtime->breaker, pending_fetch_get_prefix(fetch));
    fetch->is_probe = decision == BREAKER_ADMIT_AS_PROBE;
    return decision != BREAKER_REFUSE;
}

/* Returns true, having ended the fetch, if a rule refuses it. */
static bool apply_refusal_rules(struct load_scheduler *scheduler, struct pending_fetch *fetch)
{
    enum prefix_counter rule;
    if (pending_fetch_is_describe(fetch))
        return false;
    if (prefix_runtime_has_switch_on(fetch->runtime, SWITCH_FALLBACK))
        rule = COUNT_REFUSED_SWITCH;
    else if (must_shed(scheduler, fetch))
        rule = COUNT_REFUSED_PRIORITY;
    else if (!is_admitted_by_breaker(fetch))
        rule = COUNT_REFUSED_BREAKER;
    else
        return false;
    if (fetch->state == FETCH_QUEUED)
        load_scheduler_withdraw(fetch);
    scheduler->on_refused(fetch, rule);
    return true;
}

static bool has_only_background_waiters(const struct pending_fetch *fetch)
{
    const struct waiter *waiter;
    TAILQ_FOREACH (waiter, &fetch->waiters, list_entry)
        if (!waiter->is_background)
            return false;
    return true;
}

static bool is_queue_full(const struct pending_fetch *fetch)
{
    const struct load_queue *queue = &fetch->runtime->queue;
    return fetch->is_background
               ? queue->background_count >= MAX_QUEUED_BACKGROUND_LOADS
               : load_queue_count_foreground(queue) >= pending_fetch_get_prefix(fetch)->load_queue;
}

void load_scheduler_submit(struct load_scheduler *scheduler, struct pending_fetch *fetch)
{
    fetch->is_background = has_only_background_waiters(fetch);
    if (apply_refusal_rules(scheduler, fetch))
        return;
    const struct load_queue *queue = &fetch->runtime->queue;
    bool is_next = (fetch->is_background ? queue->length : load_queue_count_foreground(queue)) == 0;
    struct load_connection *batch = load_pool_find_batch(scheduler->pool, fetch);
    /* An unavailable pool fails the load at once, which is better than a wait. */
    if ((is_next && can_start(scheduler, fetch, batch)) || can_skip_queue(scheduler, fetch) ||
        load_pool_is_unavailable(scheduler->pool))
        start_load(scheduler, fetch, batch);
    else if (is_queue_full(fetch) && !pending_fetch_is_describe(fetch))
        scheduler->on_refused(fetch, COUNT_REFUSED_QUEUE);
    else
        enqueue_fetch(scheduler, fetch);
}

void load_scheduler_promote(struct load_scheduler *scheduler, struct pending_fetch *fetch)
{
    if (fetch->state != FETCH_QUEUED || !fetch->is_background)
        return;
    load_scheduler_withdraw(fetch);
    load_scheduler_submit(scheduler, fetch);
}

void load_scheduler_try_skip_queue(struct load_scheduler *scheduler, struct pending_fetch *fetch)
{
    bool is_switched_off = !pending_fetch_is_describe(fetch) &&
                           prefix_runtime_has_switch_on(fetch->runtime, SWITCH_FALLBACK);
    if (is_switched_off || fetch->runtime->breaker.state != BREAKER_CLOSED ||
        !can_skip_queue(scheduler, fetch))
        return;
    load_scheduler_withdraw(fetch);
    start_load(scheduler, fetch, load_pool_find_batch(scheduler->pool, fetch));
}

/* Clients precede background loads. Among equals, the prefix with fewer running loads is next,
 * where each level of priority doubles its share; then the one that has waited longer. */
static bool has_precedence(const struct prefix_runtime *a, const struct prefix_runtime *b)
{
    bool a_is_background = load_queue_get_first(&a->queue)->is_background;
    if (a_is_background != load_queue_get_first(&b->queue)->is_background)
        return !a_is_background;
    size_t a_usage = (a->running_count + 1) << get_queue_priority(b);
    size_t b_usage = (b->running_count + 1) << get_queue_priority(a);
    return a_usage != b_usage ? a_usage < b_usage : a->last_load_at < b->last_load_at;
}

/* Starts or refuses one queued fetch. Returns false if it can do neither. */
static bool dispatch_one(struct load_scheduler *scheduler)
{
    bool is_unavailable = load_pool_is_unavailable(scheduler->pool);
    struct pending_fetch *chosen = nullptr;
    struct load_connection *chosen_batch = nullptr;
    struct prefix_runtime *runtime;
    LIST_FOREACH (runtime, &scheduler->queued_prefixes, scheduler_entry) {
        struct pending_fetch *fetch = load_queue_get_first(&runtime->queue);
        if (apply_refusal_rules(scheduler, fetch))
            return true;
        struct load_connection *batch = load_pool_find_batch(scheduler->pool, fetch);
        if ((is_unavailable || can_start(scheduler, fetch, batch)) &&
            (!chosen || has_precedence(runtime, chosen->runtime))) {
            chosen = fetch;
            chosen_batch = batch;
        }
    }
    if (!chosen)
        return false;
    load_scheduler_withdraw(chosen);
    start_load(scheduler, chosen, chosen_batch);
    return true;
}

void load_scheduler_dispatch(struct load_scheduler *scheduler)
{
    /* A load that fails at once calls back into this function. */
    if (scheduler->is_dispatching)
        return;
    scheduler->is_dispatching = true;
    while (!LIST_EMPTY(&scheduler->queued_prefixes) && dispatch_one(scheduler))
        continue;
    scheduler->is_dispatching = false;
}

void load_scheduler_record_slow_load(struct pending_fetch *fetch)
{
    if (fetch->is_counted_slow || fetch->is_batch_member)
        return;
    fetch->is_counted_slow = true;
    request_increment_counter(&fetch->owned->request, COUNT_SLOW_LOADS);
    circuit_breaker_record_failure(&fetch->runtime->breaker, pending_fetch_get_prefix(fetch),
                                   fetch->is_probe);
}

/* A load is counted at its end, because only then is it known whether PostgreSQL ran the query. */
static void count_load(const struct pending_fetch *fetch, enum load_outcome outcome,
                       int64_t duration)
{
    const struct request *request = &fetch->owned->request;
    if (load_outcome_is_error(outcome))
        request_increment_counter(request, COUNT_FAILED_LOADS);
    if (fetch->state != FETCH_LOADING || outcome == LOAD_SKIPPED ||
        pending_fetch_is_describe(fetch))
        return;
    request_increment_counter(request, COUNT_LOADS);
    if (fetch->is_refresh && outcome == LOAD_DONE)
        request_increment_counter(request, COUNT_RENEWALS);
    latency_histogram_record(&fetch->runtime->load_latencies, duration);
}

void load_scheduler_finish_load(struct pending_fetch *fetch, enum load_outcome outcome)
{
    const struct prefix *prefix = pending_fetch_get_prefix(fetch);
    struct circuit_breaker *breaker = &fetch->runtime->breaker;
    int64_t duration = clock_now() - fetch->started_at;
    count_load(fetch, outcome, duration);
    fetch->runtime->running_count -= !fetch->is_batch_member;
    if (duration > prefix->slow_load)
        load_scheduler_record_slow_load(fetch);
    else if (load_outcome_is_transient_error(outcome))
        circuit_breaker_record_failure(breaker, prefix, fetch->is_probe);
    else if (fetch->is_probe && outcome != LOAD_SKIPPED && outcome != LOAD_CANCELLED &&
             outcome != LOAD_NO_LOGIN)
        circuit_breaker_record_probe_success(breaker, prefix);
    fetch->is_probe = false;
    pending_fetch_set_state(fetch, FETCH_IDLE);
}
