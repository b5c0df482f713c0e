#include "warmup/warmup.h"

#include "base/backoff.h"
#include "base/epoch.h"
#include "base/memory.h"
#include "protocol/codec.h"
#include "warmup/hot_refresher.h"
#include "warmup/serialized_request.h"
#include "warmup/state_file.h"
#include "warmup/warmup_task.h"

/* The state file is written often at first, while new statements appear most often. */
static constexpr int64_t MIN_SAVE_INTERVAL = 2 * SECOND;
static constexpr int64_t MAX_SAVE_INTERVAL = 60 * SECOND;
static constexpr uint32_t ALL_TEMPLATES = UINT32_MAX;

struct warmup {
    struct database *database;
    struct map prefixes; /* a struct warmup_prefix for each name */
    struct warmup_queue *queue;
    struct state_file *state_file;
    enum {
        WARMUP_NOT_STARTED,
        WARMUP_READING_STATE_FILE,
        WARMUP_RUNNING,
    } phase;
    atomic_bool has_finished_startup;
    struct config *config; /* that of the latest catalog, or nullptr before the first */
    struct backoff save_backoff;
    int64_t next_save_at;
};

struct operator_request {
    struct task task;
    struct warmup *warmup;
    char *prefix_name;
    struct buffer keys;
};

/* The argument of the visitors that collect state file records. */
struct record_writer {
    struct buffer records;
    const struct prefix *prefix;
};

struct warmup *warmup_new(struct database *database)
{
    struct warmup *warmup = memory_new(sizeof *warmup);
    *warmup = (struct warmup){
        .database = database,
        .queue = warmup_queue_new(database),
        .state_file = state_file_new(database->shard->loop),
        .save_backoff = {.min_delay = MIN_SAVE_INTERVAL, .max_delay = MAX_SAVE_INTERVAL},
    };
    return warmup;
}

static struct warmup_prefix *intern_prefix(struct warmup *warmup, const struct prefix *prefix)
{
    struct warmup_prefix *state = map_get(&warmup->prefixes, bytes_from_string(prefix->name));
    if (!state) {
        state = memory_new(sizeof *state);
        state->runtime = prefix_registry_intern(warmup->database->prefixes, prefix->name);
        map_put(&warmup->prefixes, bytes_from_string(state->runtime->name), state);
    }
    return state;
}

static struct warmup_statements *get_statements(struct warmup *warmup,
                                                const struct owned_request *owned)
{
    return &intern_prefix(warmup, owned_request_get_prefix(owned))->statements;
}

void warmup_record_read(struct warmup *warmup, const struct owned_request *owned)
{
    warmup_statements_record(get_statements(warmup, owned), owned, clock_wall());
}

static void append_item(void *items, struct bytes serialized, int64_t)
{
    wire_add_value(items, serialized);
}

/* Warms the prefix's configured keys, or if it has none, its refresh requests. */
static void warm_prefix(struct warmup *warmup, const struct prefix *prefix,
                        struct warmup_options options)
{
    struct warmup_prefix *state = intern_prefix(warmup, prefix);
    struct buffer items = {};
    options.kind = prefix_has_warm_keys(prefix) ? WARMUP_CONFIGURED_KEYS : WARMUP_REFRESH_REQUESTS;
    options.template_mask = ALL_TEMPLATES;
    if (options.kind == WARMUP_REFRESH_REQUESTS)
        warmup_statements_for_each_refresh_request(&state->statements, prefix, append_item, &items);
    options.items = buffer_bytes(&items);
    if (options.kind == WARMUP_CONFIGURED_KEYS || options.items.size > 0)
        warmup_queue_add_task(warmup->queue, state, options);
    buffer_free(&items);
}

static void restore_statement(struct warmup *warmup, const struct state_record *record,
                              const struct catalog *catalog)
{
    struct owned_request *owned = serialized_request_read(record->serialized_request, catalog);
    if (owned && record->kind == STATE_TEMPLATE)
        warmup_statements_restore(get_statements(warmup, owned), owned, record->last_used_at);
    else if (owned)
        warmup_statements_record(get_statements(warmup, owned), owned, record->last_used_at);
    owned_request_release(owned);
}

static void restore_prefix(struct warmup *warmup, const struct prefix *prefix, struct bytes records,
                           const struct catalog *catalog)
{
    struct buffer hot_requests = {};
    for (struct state_record record; state_record_take(&records, &record);) {
        if (!bytes_equal_string(record.prefix_name, prefix->name))
            continue;
        if (record.kind == STATE_HOT_REQUEST)
            wire_add_value(&hot_requests, record.serialized_request);
        else
            restore_statement(warmup, &record, catalog);
    }
    if (buffer_size(&hot_requests) > 0 && prefix->hot.count > 0)
        warmup_queue_add_task(warmup->queue, intern_prefix(warmup, prefix),
                              (struct warmup_options){.kind = WARMUP_HOT_REQUESTS,
                                                      .is_startup = true,
                                                      .items = buffer_bytes(&hot_requests)});
    buffer_free(&hot_requests);
    warm_prefix(warmup, prefix, (struct warmup_options){.is_startup = true});
}

static void start_from_records(void *context, struct bytes records)
{
    struct warmup *warmup = context;
    epoch_enter();
    const struct catalog *catalog = database_get_state(warmup->database)->catalog;
    for (size_t i = 0; i < catalog->config->prefix_count; i++)
        restore_prefix(warmup, &catalog->config->prefixes[i], records, catalog);
    epoch_leave();
    warmup->phase = WARMUP_RUNNING;
    warmup->next_save_at = clock_now() + backoff_next(&warmup->save_backoff);
}

static void append_request_record(struct buffer *records, enum state_record_kind kind,
                                  const struct owned_request *owned, int64_t last_used_at)
{
    struct buffer serialized = {};
    serialized_request_write(&serialized, &owned->request);
    state_record_append(records, &(struct state_record){
                                     kind, bytes_from_string(owned_request_get_prefix(owned)->name),
                                     last_used_at, buffer_bytes(&serialized)});
    buffer_free(&serialized);
}

static void append_refresh_record(void *context, struct bytes serialized, int64_t last_used_at)
{
    struct record_writer *writer = context;
    state_record_append(&writer->records,
                        &(struct state_record){STATE_REFRESH_REQUEST,
                                               bytes_from_string(writer->prefix->name),
                                               last_used_at, serialized});
}

static void append_hot_record(void *records, const struct owned_request *owned, int64_t hot_until)
{
    append_request_record(records, STATE_HOT_REQUEST, owned,
                          hot_until - owned_request_get_prefix(owned)->hot_ttl);
}

/* The caller frees the result. */
static struct buffer collect_records(struct warmup *warmup)
{
    struct record_writer writer = {};
    for (size_t i = 0; i < warmup->config->prefix_count; i++) {
        writer.prefix = &warmup->config->prefixes[i];
        struct warmup_statements *statements = &intern_prefix(warmup, writer.prefix)->statements;
        /* A template holds a client's values, so it is written only if a start would use it. */
        for (size_t j = 0; j < MAX_STATEMENT_TEMPLATES; j++) {
            const struct statement_template *template = &statements->templates[j];
            if (template->is_enabled && prefix_has_warm_keys(writer.prefix))
                append_request_record(&writer.records, STATE_TEMPLATE, template->owned,
                                      template->last_used_at);
        }
        warmup_statements_for_each_refresh_request(statements, writer.prefix, append_refresh_record,
                                                   &writer);
    }
    hot_refresher_for_each(warmup->database->hot_refresher, append_hot_record, &writer.records);
    return writer.records;
}

/* Until its hot entries are restored, the existing file holds more than this node could write. */
static bool can_save(const struct warmup *warmup)
{
    return warmup->phase == WARMUP_RUNNING && warmup->config->state_file &&
           !warmup_queue_has_hot_requests(warmup->queue);
}

static void save_if_due(struct warmup *warmup)
{
    if (clock_now() < warmup->next_save_at || !can_save(warmup))
        return;
    struct buffer records = collect_records(warmup);
    state_file_write(warmup->state_file, warmup->config->state_file, buffer_bytes(&records));
    buffer_free(&records);
    warmup->next_save_at = clock_now() + backoff_next(&warmup->save_backoff);
}

void warmup_stop(struct warmup *warmup)
{
    if (!can_save(warmup))
        return;
    struct buffer records = collect_records(warmup);
    state_file_write_final(warmup->state_file, warmup->config->state_file, buffer_bytes(&records));
    buffer_free(&records);
}

/* An entry from the last half period is not reloaded, so that only one node loads each. */
static void refresh_if_due(struct warmup *warmup, const struct prefix *prefix,
                           struct warmup_prefix *state)
{
    int64_t now = clock_now();
    if (prefix->refresh == 0) {
        state->next_refresh_at = 0;
    } else if (state->next_refresh_at == 0 || state->next_refresh_at > now + prefix->refresh) {
        state->next_refresh_at = now + prefix->refresh;
    } else if (now >= state->next_refresh_at && !warmup_queue_has_refresh(warmup->queue, state)) {
        state->next_refresh_at = now + prefix->refresh;
        warm_prefix(warmup, prefix,
                    (struct warmup_options){.is_refresh = true,
                                            .min_load_time = clock_wall() - prefix->refresh / 2});
    }
}

static void schedule_prefix(struct warmup *warmup, const struct prefix *prefix,
                            const struct catalog *catalog)
{
    struct warmup_prefix *state = intern_prefix(warmup, prefix);
    warmup_statements_update(&state->statements, catalog, warmup->database->credentials);
    uint32_t new_templates = state->statements.new_template_mask;
    if (new_templates && prefix_has_warm_keys(prefix))
        warmup_queue_add_task(warmup->queue, state,
                              (struct warmup_options){.kind = WARMUP_CONFIGURED_KEYS,
                                                      .template_mask = new_templates});
    state->statements.new_template_mask = 0;
    refresh_if_due(warmup, prefix, state);
}

static void set_config(struct warmup *warmup, struct config *config)
{
    if (warmup->config == config)
        return;
    if (warmup->config)
        config_release(warmup->config);
    warmup->config = config_retain(config);
}

void warmup_on_tick(struct warmup *warmup, const struct database_state *state,
                    bool has_joined_peers)
{
    set_config(warmup, state->catalog->config);
    const struct config *config = warmup->config;
    if (warmup->phase == WARMUP_NOT_STARTED && has_joined_peers) {
        warmup->phase = WARMUP_READING_STATE_FILE;
        if (config->state_file)
            state_file_read(warmup->state_file, config->state_file, start_from_records, warmup);
        else
            start_from_records(warmup, bytes_from_string(""));
    }
    if (warmup->phase != WARMUP_RUNNING)
        return;
    for (size_t i = 0; i < config->prefix_count; i++)
        schedule_prefix(warmup, &config->prefixes[i], state->catalog);
    warmup_queue_run(warmup->queue, state);
    if (!warmup->has_finished_startup && database_state_is_initialized(state) &&
        !warmup_queue_blocks_readiness(warmup->queue, state))
        warmup->has_finished_startup = true;
    save_if_due(warmup);
}

bool warmup_has_finished_startup(const struct warmup *warmup)
{
    return warmup->has_finished_startup;
}

static void run_operator_request(struct task *task)
{
    struct operator_request *request = CONTAINER_OF(task, struct operator_request, task);
    struct warmup *warmup = request->warmup;
    for (size_t i = 0; warmup->config && i < warmup->config->prefix_count; i++) {
        const struct prefix *prefix = &warmup->config->prefixes[i];
        if (request->prefix_name && strcmp(request->prefix_name, prefix->name) != 0)
            continue;
        if (buffer_size(&request->keys) == 0)
            warm_prefix(warmup, prefix, (struct warmup_options){});
        else if (prefix->key.count > 0)
            warmup_queue_add_task(warmup->queue, intern_prefix(warmup, prefix),
                                  (struct warmup_options){.kind = WARMUP_OPERATOR_KEYS,
                                                          .template_mask = ALL_TEMPLATES,
                                                          .items = buffer_bytes(&request->keys)});
    }
    buffer_free(&request->keys);
    free(request->prefix_name);
    free(request);
}

void warmup_request(struct warmup *warmup, const char *prefix_name, const char *const *keys,
                    size_t key_count)
{
    struct operator_request *request = memory_new(sizeof *request);
    request->warmup = warmup;
    request->prefix_name = prefix_name ? memory_copy_string(prefix_name) : nullptr;
    for (size_t i = 0; i < key_count; i++)
        wire_add_value(&request->keys, bytes_from_string(keys[i]));
    event_loop_post(warmup->database->shard->loop, &request->task, run_operator_request);
}
