#include "admin/show.h"

#include "admin/metrics.h"
#include "admin/prefix_state.h"
#include "admin/sync_call.h"
#include "base/epoch.h"
#include "config/config_dump.h"
#include "proxy/session.h"
#include "stats/counters.h"

#include <math.h>

static void add_stat(cJSON *rows, const char *prefix, const char *metric, const char *label,
                     const cJSON *number)
{
    if (!cJSON_IsNumber(number) || (prefix && number->valuedouble == 0))
        return;
    cJSON *row = result_set_add_row(rows);
    row_set_text(row, "prefix", prefix);
    row_set_text(row, "metric", metric);
    row_set_text(row, "label", label);
    row_set_number(row, "value", number->valuedouble);
}

static void add_stats(cJSON *rows, const char *prefix, const cJSON *metric_values)
{
    const cJSON *metric_value, *member;
    cJSON_ArrayForEach (metric_value, metric_values) {
        add_stat(rows, prefix, metric_value->string, nullptr, metric_value);
        cJSON_ArrayForEach (member, metric_value)
            add_stat(rows, prefix, metric_value->string, member->string, member);
    }
}

void show_stats(struct command_context *context)
{
    cJSON *tree = metrics_read(context->daemon);
    add_stats(context->rows, nullptr, json_get(tree, "node"));
    const cJSON *prefix;
    cJSON_ArrayForEach (prefix, json_get(tree, "prefixes"))
        add_stats(context->rows, prefix->string, prefix);
    cJSON_Delete(tree);
}

/* The reads that were answered without a load. */
static uint64_t count_hits(const struct prefix_counters *counters)
{
    return counters_read(counters, COUNT_ANSWER_BLOOM) +
           counters_read(counters, COUNT_ANSWER_LOCAL) +
           counters_read(counters, COUNT_ANSWER_REDIS);
}

/* Sums the counters of the metric `name` over all label values. */
static uint64_t sum_metric(const struct prefix_counters *counters, const char *name)
{
    static const char *const metric_names[] = {
#define X(constant, metric, label, value, help) [COUNT_##constant] = (metric),
        PREFIX_COUNTERS(X)
#undef X
    };
    uint64_t total = 0;
    for (enum prefix_counter counter = 0; counter < PREFIX_COUNTER_COUNT; counter++)
        if (strcmp(metric_names[counter], name) == 0)
            total += counters_read(counters, counter);
    return total;
}

static const char *get_uncached_reason(const struct prefix_state *state)
{
    const struct resolved_prefix *resolved_prefix = state->resolved_prefix;
    if (state->is_caching)
        return nullptr;
    if (!resolved_prefix)
        return "the catalog has not been read since it was added";
    const char *reason = resolved_prefix_get_uncacheable_reason(resolved_prefix);
    return reason ? reason : "the feed is not live";
}

static void set_prefix_columns(cJSON *row, const struct prefix_state *state)
{
    static const char *const breaker_state_names[] = {
        [BREAKER_CLOSED] = "closed", [BREAKER_OPEN] = "open", [BREAKER_PROBING] = "probing"};
    uint64_t relayed = 0;
    for (enum relay_reason reason = 0; reason < RELAY_REASON_COUNT; reason++)
        relayed += counters_read_relayed(state->counters, reason);
    row_set_text(row, "prefix", state->prefix->name);
    row_set_text(row, "state",
                 state->is_bypassed          ? "bypass"
                 : state->is_fallback_forced ? "fallback"
                 : state->is_caching         ? "cached"
                                             : "not cached");
    row_set_number(row, "hits", (double)count_hits(state->counters));
    row_set_number(row, "loads", (double)counters_read(state->counters, COUNT_LOADS));
    row_set_number(row, "relayed", (double)relayed);
    row_set_number(row, "refused", (double)sum_metric(state->counters, "refused"));
    row_set_number(row, "queued", (double)state->runtime->queue.length);
    row_set_text(row, "breaker", breaker_state_names[state->runtime->breaker.state]);
    if (state->filter)
        row_set_number(row, "filter_keys", (double)state->filter->key_count);
    row_set_text(row, "problem", get_uncached_reason(state));
}

void show_prefixes(struct command_context *context)
{
    epoch_enter();
    for (size_t i = 0; i < context->daemon->config->prefix_count; i++) {
        struct prefix_state state =
            prefix_state_get(context->daemon->database, context->daemon->config, i);
        set_prefix_columns(result_set_add_row(context->rows), &state);
    }
    epoch_leave();
}

static void add_clients(void *rows, struct proxy_worker *worker)
{
    const struct session *session;
    LIST_FOREACH (session, &worker->sessions, list_entry) {
        const struct session_context *context = session->context_tracker.context;
        cJSON *row = result_set_add_row(rows);
        row_set_bytes(row, "client", bytes_from_string(session->client.label));
        row_set_text(row, "role", context ? context->role : nullptr);
        row_set_text(row, "state", session_describe_activity(session));
        row_set_number(row, "seconds",
                       (double)(clock_wall() - session->client.connected_at) / SECOND);
        row_set_number(row, "answered", (double)session->local_count);
        row_set_number(row, "relayed", (double)session->relayed_count);
    }
}

void show_clients(struct command_context *context)
{
    proxy_workers_call_sync(context->daemon->proxy, add_clients, context->rows);
    result_set_sort_and_limit(context->rows, "seconds", SIZE_MAX);
}

static void add_option(void *rows, const char *section, const char *name, const char *value)
{
    cJSON *row = result_set_add_row(rows);
    row_set_text(row, "section", section);
    row_set_text(row, "option", name);
    row_set_text(row, "value", value);
}

void show_config(struct command_context *context)
{
    config_for_each_option(context->daemon->config, add_option, context->rows);
}

static void add_ban(void *rows, const char *address, int64_t remaining_time)
{
    cJSON *row = result_set_add_row(rows);
    row_set_text(row, "address", address);
    row_set_number(row, "seconds_left", ceil((double)remaining_time / SECOND));
}

void show_bans(struct command_context *context)
{
    client_limiter_for_each_ban(context->daemon->database->client_limiter, add_ban, context->rows);
    result_set_sort_and_limit(context->rows, "seconds_left", SIZE_MAX);
}
