#include "warmup/warmup_task.h"

#include "base/epoch.h"
#include "base/log.h"
#include "base/memory.h"
#include "cache/background_load.h"
#include "cache/prefix_private.h"
#include "protocol/codec.h"
#include "warmup/key_substitution.h"
#include "warmup/serialized_request.h"
#include "warmup/warmup_key_source.h"

#include <sys/param.h>

/* Clients' misses wait for the loader thread during a run. */
static constexpr int64_t MAX_RUN_DURATION = MILLISECOND;
static constexpr int64_t RATE_BURST_DURATION = 50 * MILLISECOND;
/* How long, and how often, a task checks for the credentials of its deferred items. */
static constexpr int64_t CREDENTIAL_TIMEOUT = 300 * SECOND;
static constexpr int64_t CREDENTIAL_CHECK_INTERVAL = 250 * MILLISECOND;
static constexpr size_t MAX_TASKS = 1000;
/* After this many consecutive permanent failures, a template is removed. */
static constexpr unsigned MAX_TEMPLATE_FAILURES = 20;

struct warmup_queue {
    struct database *database;
    struct warmup_key_source *key_source;
    TAILQ_HEAD(, warmup_task) tasks;
    size_t task_count;
    size_t running_load_count;
};

struct warmup_task {
    TAILQ_ENTRY(warmup_task) list_entry;
    struct warmup_queue *queue;
    struct warmup_prefix *prefix;
    struct warmup_options options;
    struct buffer items;          /* the remaining ones, starting with the current */
    size_t next_template_index;   /* for the current item */
    struct buffer deferred_items; /* pairs of a login without credentials and an item */
    int64_t next_credential_check_at;
    int64_t started_at; /* 0 until it starts */
    size_t running_load_count;
    size_t loaded_count;
    size_t failed_count;
};

struct warmup_load {
    struct warmup_task *task;
    struct statement_template *template; /* nullptr for a serialized request */
};

struct warmup_queue *warmup_queue_new(struct database *database)
{
    struct warmup_queue *queue = memory_new(sizeof *queue);
    queue->database = database;
    queue->key_source = warmup_key_source_new(&database->shard->connection_environment);
    TAILQ_INIT(&queue->tasks);
    return queue;
}

static bool has_key_items(const struct warmup_task *task)
{
    return task->options.kind == WARMUP_CONFIGURED_KEYS ||
           task->options.kind == WARMUP_OPERATOR_KEYS;
}

static bool merge_with_waiting_task(struct warmup_queue *queue, const struct warmup_prefix *prefix,
                                    const struct warmup_options *options)
{
    struct warmup_task *task;
    TAILQ_FOREACH (task, &queue->tasks, list_entry) {
        if (task->prefix != prefix || task->started_at != 0 ||
            task->options.kind != WARMUP_CONFIGURED_KEYS)
            continue;
        task->options.template_mask |= options->template_mask;
        task->options.is_startup |= options->is_startup;
        task->options.is_refresh |= options->is_refresh;
        task->options.min_load_time = MAX(task->options.min_load_time, options->min_load_time);
        return true;
    }
    return false;
}

void warmup_queue_add_task(struct warmup_queue *queue, struct warmup_prefix *prefix,
                           struct warmup_options options)
{
    if (options.kind == WARMUP_CONFIGURED_KEYS && merge_with_waiting_task(queue, prefix, &options))
        return;
    if (queue->task_count >= MAX_TASKS) {
        log_warning("prefix %s: a warm-up is skipped, as %zu are waiting", prefix->runtime->name,
                    MAX_TASKS);
        return;
    }
    struct warmup_task *task = memory_new(sizeof *task);
    *task = (struct warmup_task){.queue = queue, .prefix = prefix, .options = options};
    buffer_add_bytes(&task->items, options.items);
    task->options.items = bytes_from_string("");
    TAILQ_INSERT_TAIL(&queue->tasks, task, list_entry);
    queue->task_count++;
}

static void finish_task(struct warmup_task *task)
{
    struct warmup_queue *queue = task->queue;
    if (task->started_at != 0)
        log_write(task->options.is_refresh ? LOG_LEVEL_DEBUG : LOG_LEVEL_INFO,
                  "prefix %s: warmed %zu entries in %.2f s, and %zu failed",
                  task->prefix->runtime->name, task->loaded_count,
                  (double)(clock_now() - task->started_at) / SECOND, task->failed_count);
    warmup_key_source_cancel(queue->key_source, &task->items);
    TAILQ_REMOVE(&queue->tasks, task, list_entry);
    queue->task_count--;
    buffer_free(&task->items);
    buffer_free(&task->deferred_items);
    free(task);
}

/* Returns nullptr if a reload or a migration has left nothing to warm. */
static const struct resolved_prefix *resolve_task_prefix(const struct warmup_task *task,
                                                         const struct catalog *catalog)
{
    const struct resolved_prefix *resolved_prefix =
        catalog_find_prefix(catalog, task->prefix->runtime->name);
    return resolved_prefix && !resolved_prefix->uncacheable_reason ? resolved_prefix : nullptr;
}

/* Keys need a template, which exists only after a client has read some key. */
static bool is_runnable(const struct warmup_task *task,
                        const struct resolved_prefix *resolved_prefix,
                        const struct database_state *state)
{
    return database_state_is_caching(state, resolved_prefix) &&
           (!has_key_items(task) || warmup_statements_get_usable_mask(&task->prefix->statements));
}

static void canonicalize_keys(struct warmup_task *task,
                              const struct resolved_prefix *resolved_prefix)
{
    struct buffer user_keys = task->items;
    task->items = (struct buffer){};
    for (struct cursor cursor = cursor_from_bytes(buffer_bytes(&user_keys)); cursor.rest.size > 0;)
        warmup_append_key(&task->items, resolved_prefix, cursor_read_value(&cursor));
    buffer_free(&user_keys);
}

static void try_start_task(struct warmup_task *task, const struct resolved_prefix *resolved_prefix)
{
    if (task->options.kind == WARMUP_CONFIGURED_KEYS) {
        struct warmup_statements *statements = &task->prefix->statements;
        uint32_t usable_mask = warmup_statements_get_usable_mask(statements);
        const struct owned_request *first = statements->templates[__builtin_ctz(usable_mask)].owned;
        if (!warmup_key_source_start(task->queue->key_source, &task->items, first->request.plan))
            return;
        /* A template that becomes usable from now on gets a task of its own. */
        task->options.template_mask &= usable_mask;
        statements->new_template_mask &= ~task->options.template_mask;
    } else if (task->options.kind == WARMUP_OPERATOR_KEYS) {
        canonicalize_keys(task, resolved_prefix);
    }
    task->started_at = clock_now();
}

static void defer_item(struct warmup_task *task, const char *login, struct bytes item)
{
    wire_add_string(&task->deferred_items, login);
    wire_add_value(&task->deferred_items, item);
}

/* Moves the deferred items whose login now has credentials back to `items`. */
static void resume_deferred_items(struct warmup_task *task)
{
    int64_t now = clock_now();
    if (buffer_size(&task->deferred_items) == 0 || now < task->next_credential_check_at)
        return;
    task->next_credential_check_at = now + CREDENTIAL_CHECK_INTERVAL;
    struct buffer deferred = task->deferred_items;
    task->deferred_items = (struct buffer){};
    for (struct cursor cursor = cursor_from_bytes(buffer_bytes(&deferred)); cursor.rest.size > 0;) {
        const char *login = cursor_read_string(&cursor).data;
        struct bytes item = cursor_read_value(&cursor);
        if (credential_store_can_log_in(task->queue->database->credentials, login))
            wire_add_value(&task->items, item);
        else if (now - task->started_at < CREDENTIAL_TIMEOUT)
            defer_item(task, login, item);
    }
    buffer_free(&deferred);
}

/* Returns nullptr if the item is not cacheable, or is deferred until its role first logs in. */
static struct owned_request *read_item(struct warmup_task *task, struct bytes item,
                                       const struct catalog *catalog)
{
    struct owned_request *owned = serialized_request_read(item, catalog);
    const char *login = owned ? owned->request.plan->context->login : nullptr;
    if (!owned || credential_store_can_log_in(task->queue->database->credentials, login))
        return owned;
    defer_item(task, login, item);
    owned_request_release(owned);
    return nullptr;
}

/* Advances to the next template or item. Returns nullptr if that yields no request. */
static struct owned_request *take_next_request(struct warmup_task *task,
                                               const struct catalog *catalog,
                                               struct statement_template **template)
{
    struct warmup_statements *statements = &task->prefix->statements;
    struct cursor cursor = cursor_from_bytes(buffer_bytes(&task->items));
    struct bytes item = cursor_read_value(&cursor);
    struct owned_request *owned = nullptr;
    uint64_t remaining_mask = 0;
    if (has_key_items(task)) {
        remaining_mask = task->options.template_mask &
                         warmup_statements_get_usable_mask(statements) &
                         UINT64_MAX << task->next_template_index;
        *template =
            remaining_mask ? &statements->templates[__builtin_ctzll(remaining_mask)] : nullptr;
        owned = *template ? key_substitution_apply((*template)->owned, item) : nullptr;
    } else {
        owned = read_item(task, item, catalog);
    }
    bool has_more_templates = __builtin_popcountll(remaining_mask) > 1;
    task->next_template_index = has_more_templates ? __builtin_ctzll(remaining_mask) + 1 : 0;
    if (!has_more_templates)
        buffer_consume(&task->items, sizeof(uint32_t) + item.size);
    return owned;
}

static void on_load_complete(struct waiter *waiter)
{
    struct warmup_load *load = waiter->owner;
    struct warmup_task *task = load->task;
    struct warmup_queue *queue = task->queue;
    bool is_loaded = waiter->result == FETCH_RESULT_ENTRY;
    task->loaded_count += is_loaded;
    task->failed_count += !is_loaded;
    task->running_load_count--;
    task->prefix->running_load_count--;
    queue->running_load_count--;
    if (load->template && is_loaded)
        load->template->failure_count = 0;
    else if (load->template && waiter->is_permanent_failure &&
             ++load->template->failure_count >= MAX_TEMPLATE_FAILURES)
        statement_template_clear(load->template);
    free(load);
    waiter_free(waiter);
    epoch_enter();
    warmup_queue_run(queue, database_get_state(queue->database));
    epoch_leave();
}

static void submit_load(struct warmup_task *task, struct statement_template *template,
                        struct waiter *waiter)
{
    struct cache_shard *shard = task->queue->database->shard;
    struct warmup_load *load = memory_new(sizeof *load);
    *load = (struct warmup_load){task, template};
    task->running_load_count++;
    task->prefix->running_load_count++;
    task->queue->running_load_count++;
    rate_limiter_consume(&task->prefix->rate_limiter,
                         owned_request_get_prefix(waiter->owned)->warm_rate, RATE_BURST_DURATION);
    waiter_set_callback(waiter, shard->loop, on_load_complete, load);
    cache_shard_submit(shard, waiter);
}

/* Takes ownership of `owned`. An entry that is already cached does not count against warm_rate. */
static void warm_entry(struct warmup_task *task, struct statement_template *template,
                       struct owned_request *owned, const struct database_state *state)
{
    struct database *database = task->queue->database;
    const struct prefix *prefix = owned_request_get_prefix(owned);
    struct prefix_runtime *runtime = prefix_private_get(database, owned->request.plan)->runtime;
    struct freshness_requirement requirement =
        background_load_get_requirement(database, runtime, &owned->request, owned->row_keys, state);
    requirement.min_load_time = MAX(requirement.min_load_time, task->options.min_load_time);
    struct waiter *waiter = waiter_new(owned, runtime, requirement);
    waiter->is_background = true;
    waiter->extends_hot_ttl = task->options.kind == WARMUP_HOT_REQUESTS && prefix->hot.count > 0;
    /* If the tiers admit only hot entries, warmed entries must count as hot to be stored. */
    bool has_open_tier = prefix->local == ADMIT_ALL ||
                         (database->shard->redis_cache.client && prefix->redis == ADMIT_ALL);
    waiter->is_hot = waiter->extends_hot_ttl || !has_open_tier;
    const struct entry *entry = local_cache_find(database->shard->local_cache, owned->cache_key);
    if (!waiter->extends_hot_ttl && entry && waiter_accepts(waiter, entry, clock_wall()))
        waiter_free(waiter);
    else
        submit_load(task, template, waiter);
}

static bool has_capacity(const struct warmup_task *task,
                         const struct resolved_prefix *resolved_prefix,
                         const struct database_state *state)
{
    const struct database *database = task->queue->database;
    const struct fetch_coordinator *coordinator = &database->shard->coordinator;
    const struct warmup_prefix *prefix = task->prefix;
    return rate_limiter_has_token(&prefix->rate_limiter, 0) &&
           task->queue->running_load_count < (load_pool_get_size(coordinator->pool) + 1) / 2 &&
           load_scheduler_has_capacity(coordinator->scheduler, prefix->runtime,
                                       resolved_prefix->prefix, prefix->running_load_count) &&
           background_load_is_allowed(database, prefix->runtime, resolved_prefix, state);
}

static bool has_pending_items(const struct warmup_task *task)
{
    return task->started_at == 0 || buffer_size(&task->items) > 0 ||
           warmup_key_source_is_filling(task->queue->key_source, &task->items);
}

/* Warms at most one entry. Returns whether the task may be able to continue at once. */
static bool run_task_step(struct warmup_task *task, const struct database_state *state)
{
    const struct resolved_prefix *resolved_prefix = resolve_task_prefix(task, state->catalog);
    warmup_statements_update(&task->prefix->statements, state->catalog,
                             task->queue->database->credentials);
    resume_deferred_items(task);
    bool is_exhausted = !has_pending_items(task) && buffer_size(&task->deferred_items) == 0;
    if (!resolved_prefix || is_exhausted) {
        if (task->running_load_count == 0)
            finish_task(task);
        return false;
    }
    if (!is_runnable(task, resolved_prefix, state) || !has_capacity(task, resolved_prefix, state))
        return false;
    if (task->started_at == 0)
        try_start_task(task, resolved_prefix);
    if (task->started_at == 0 || buffer_size(&task->items) == 0)
        return false;
    struct statement_template *template = nullptr;
    struct owned_request *owned = take_next_request(task, state->catalog, &template);
    if (owned)
        warm_entry(task, template, owned, state);
    return true;
}

void warmup_queue_run(struct warmup_queue *queue, const struct database_state *state)
{
    int64_t deadline = clock_now() + MAX_RUN_DURATION;
    for (struct warmup_task *task = TAILQ_FIRST(&queue->tasks), *next; task; task = next) {
        next = TAILQ_NEXT(task, list_entry);
        if (!run_task_step(task, state))
            continue;
        TAILQ_REMOVE(&queue->tasks, task, list_entry);
        TAILQ_INSERT_TAIL(&queue->tasks, task, list_entry);
        if (clock_now() > deadline)
            return;
        next = next ? next : task;
    }
}

bool warmup_queue_blocks_readiness(const struct warmup_queue *queue,
                                   const struct database_state *state)
{
    const struct warmup_task *task;
    TAILQ_FOREACH (task, &queue->tasks, list_entry) {
        const struct resolved_prefix *resolved_prefix = resolve_task_prefix(task, state->catalog);
        if (task->options.is_startup && (has_pending_items(task) || task->running_load_count > 0) &&
            resolved_prefix && is_runnable(task, resolved_prefix, state))
            return true;
    }
    return false;
}

bool warmup_queue_has_hot_requests(const struct warmup_queue *queue)
{
    const struct warmup_task *task;
    TAILQ_FOREACH (task, &queue->tasks, list_entry)
        if (task->options.kind == WARMUP_HOT_REQUESTS)
            return true;
    return false;
}

bool warmup_queue_has_refresh(const struct warmup_queue *queue, const struct warmup_prefix *prefix)
{
    const struct warmup_task *task;
    TAILQ_FOREACH (task, &queue->tasks, list_entry)
        if (task->options.is_refresh && task->prefix == prefix)
            return true;
    return false;
}
