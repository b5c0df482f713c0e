/* Declares each metric once, with the expression that reads it. The counters are declared in
 * stats/counters.h. */
#include "admin/metrics.h"

#include "admin/prefix_state.h"
#include "base/epoch.h"
#include "base/version.h"
#include "frontend/worker.h"
#include "invalidation/invalidation_thread.h"
#include "redis/client.h"
#include "stats/counters.h"

#include <stdio.h>
#include <unistd.h>

/* X(name, type, value, help) */
#define NODE_METRICS(X)                                                                            \
    X("ready", "gauge", daemon->is_ready(daemon), "Whether /readyz answers 200")                   \
    X("postgres_up", "gauge", invalidation_thread_is_connected(database->invalidation),            \
      "Whether Seawall's own login is connected")                                                  \
    X("feed_live", "gauge", is_stream_live(database, daemon->config),                              \
      "Whether the feed is running and within max_lag")                                            \
    X("feed_lag_seconds", "gauge",                                                                 \
      to_seconds(barriers_get_lag(database_get_barriers(database), BARRIER_ROWS)),                 \
      "While the feed runs, the time since the node last proved that it has seen every commit")    \
    X("catalog_lag_seconds", "gauge",                                                              \
      to_seconds(barriers_get_lag(database_get_barriers(database), BARRIER_CATALOG)),              \
      "Time since the node last proved that it has seen all DDL")                                  \
    X("max_lag_seconds", "gauge", to_seconds(daemon->config->max_lag), "The configured max_lag")   \
    X("wal_retained_bytes", "gauge", slot.retained_bytes,                                          \
      "WAL that the node's replication slot retains")                                              \
    X("wal_retention_limit_bytes", "gauge", slot.max_retained_bytes,                               \
      "max_wal_retention, with auto resolved")                                                     \
    X("slot_drops_total", "counter", slot.drop_count,                                              \
      "Replication slots dropped for exceeding max_wal_retention")                                 \
    X("blocking_transaction_xid", "gauge", slot.blocker.xid,                                       \
      "The id of the write transaction that delays caching, or 0")                                 \
    X("blocking_transaction_pid", "gauge", slot.blocker.pid,                                       \
      "The pid of that transaction; 0 if it is prepared, or there is none")                        \
    X("blocking_transaction_age_seconds", "gauge", to_seconds(slot.blocker.age),                   \
      "A lower bound on the age of that transaction")                                              \
    X("clients", "gauge", worker_pool_count_clients(daemon->worker_pool),                          \
      "Clients that are connected or logging in")                                                  \
    X("max_clients", "gauge", daemon->config->max_clients, "The configured max_clients")           \
    X("banned_addresses", "gauge", count_bans(database), "Addresses that are banned")              \
    X("load_connections", "gauge", load_pool_count_open(database->shard->coordinator.pool),        \
      "Open connections for loads")                                                                \
    X("local_entries", "gauge", local_cache_get_entry_count(database->shard->local_cache),         \
      "Entries in the local tier")                                                                 \
    X("local_bytes", "gauge", local_cache_get_size(database->shard->local_cache),                  \
      "Memory that the local tier uses")                                                           \
    X("local_limit_bytes", "gauge", daemon->config->local_memory, "The configured local_memory")   \
    X("resident_bytes", "gauge", read_resident_size(), "Resident memory of the process")           \
    X("cpu_seconds_total", "counter", to_seconds(clock_read(CLOCK_PROCESS_CPUTIME_ID)),            \
      "Processor time of the process")                                                             \
    X("redis_configured", "gauge", redis != nullptr, "Whether Redis is configured")                \
    X("redis_up", "gauge", redis &&redis_is_available(redis), "Whether Redis answers in time")     \
    X("redis_rejected_values_total", "counter", database->shard->redis_cache.rejected_value_count, \
      "Values and messages from Redis that failed authentication")                                 \
    X("reload_failed", "gauge", daemon->reload_failed, "Whether the last reload was refused")      \
    X("start_time_seconds", "gauge", to_seconds(daemon->started_at),                               \
      "When the process started, since the Unix epoch")

#define PREFIX_METRICS(X)                                                                          \
    X("prefix_cached", "gauge", state->is_caching, "Whether the prefix's reads can be cached")     \
    X("prefix_bypassed", "gauge", state->is_bypassed, "Whether BYPASS is on")                      \
    X("prefix_fallback", "gauge", state->is_fallback_forced, "Whether FALLBACK is on")             \
    X("loads_queued", "gauge", state->runtime->queue.length, "Loads that are queued")              \
    X("loads_running", "gauge", state->runtime->running_count,                                     \
      "Loads that PostgreSQL is executing")                                                        \
    X("breaker_open", "gauge", state->runtime->breaker.state != BREAKER_CLOSED,                    \
      "Whether the breaker is refusing loads")                                                     \
    X("filter_ready", "gauge", state->filter != nullptr, "Whether a Bloom filter is in use")       \
    X("filter_keys", "gauge", state->filter ? state->filter->key_count : 0,                        \
      "Keys in the Bloom filter")                                                                  \
    X("filter_fill_ratio", "gauge", get_filter_fill_ratio(state->filter),                          \
      "The fraction of the Bloom filter's capacity that is used")

#define RELAYED_METRIC "relayed_total"
#define LATENCY_METRIC "load_duration_seconds"

#define DECLARE_METRIC(name, type, value, help) {name, type, "", help},
#define DECLARE_COUNTER(constant, metric, label, value, help)                                      \
    {metric "_total", "counter", label, help},

const struct metric node_metrics[] = {NODE_METRICS(DECLARE_METRIC){}};

const struct metric prefix_metrics[] = {
    {RELAYED_METRIC, "counter", "reason", "Statements sent on to PostgreSQL, by reason"},
    {LATENCY_METRIC, "histogram", "le", "How long loads took"},
    PREFIX_COUNTERS(DECLARE_COUNTER) PREFIX_METRICS(DECLARE_METRIC){},
};

static double to_seconds(int64_t time)
{
    return (double)time / SECOND;
}

static bool is_stream_live(const struct database *database, const struct config *config)
{
    const struct database_state *database_state = database_get_state(database);
    return database_state && database_state->invalidation_table &&
           barriers_get_lag(database_get_barriers(database), BARRIER_ROWS) <= config->max_lag;
}

static void count_ban(void *count, const char *, int64_t)
{
    ++*(size_t *)count;
}

static size_t count_bans(const struct database *database)
{
    size_t count = 0;
    client_limiter_for_each_ban(database->client_limiter, count_ban, &count);
    return count;
}

static double read_resident_size(void)
{
    char line[128] = "";
    FILE *file = fopen("/proc/self/statm", "re");
    if (!file)
        return 0;
    const char *resident_pages = fgets(line, sizeof line, file) ? strchr(line, ' ') : nullptr;
    fclose(file);
    return resident_pages ? strtod(resident_pages, nullptr) * getpagesize() : 0;
}

static double get_filter_fill_ratio(const struct bloom_filter *filter)
{
    return filter ? (double)filter->key_count / (double)filter->capacity : 0;
}

static void add_count(cJSON *metric_values, const char *name, const char *label_value,
                      uint64_t count)
{
    if (!*label_value) {
        cJSON_AddNumberToObject(metric_values, name, (double)count);
        return;
    }
    cJSON *by_label = cJSON_GetObjectItemCaseSensitive(metric_values, name);
    cJSON_AddNumberToObject(by_label ? by_label : cJSON_AddObjectToObject(metric_values, name),
                            label_value, (double)count);
}

static void read_relay_counters(cJSON *metric_values, const struct prefix_counters *counters)
{
#define X(constant, label, description)                                                            \
    add_count(metric_values, RELAYED_METRIC, label,                                                \
              counters_read_relayed(counters, RELAY_##constant));
    RELAY_REASONS(X)
#undef X
}

static void read_latencies(cJSON *histogram, const struct latency_histogram *latencies)
{
    uint64_t total = 0;
    for (size_t i = 0; i < LATENCY_BUCKET_COUNT; i++) {
        char bound[32] = "+Inf";
        if (i < LATENCY_BUCKET_COUNT - 1)
            snprintf(bound, sizeof bound, "%g", to_seconds(latency_bucket_bounds[i]));
        total += latencies->counts[i];
        add_count(histogram, "bucket", bound, total);
    }
    cJSON_AddNumberToObject(histogram, "sum", to_seconds(latencies->total_duration));
    add_count(histogram, "count", "", total);
}

#define READ_METRIC(name, type, value, help)                                                       \
    cJSON_AddNumberToObject(metric_values, name, (double)(value));
#define READ_COUNTER(constant, metric, label, value, help)                                         \
    add_count(metric_values, metric "_total", value,                                               \
              counters_read(state->counters, COUNT_##constant));

static void read_prefix_metrics(cJSON *metric_values, const struct prefix_state *state)
{
    PREFIX_COUNTERS(READ_COUNTER)
    PREFIX_METRICS(READ_METRIC)
    read_relay_counters(metric_values, state->counters);
    read_latencies(cJSON_AddObjectToObject(metric_values, LATENCY_METRIC),
                   &state->runtime->load_latencies);
}

cJSON *metrics_read(const struct daemon_handle *daemon)
{
    cJSON *tree = cJSON_CreateObject();
    cJSON_AddStringToObject(tree, "version", SEAWALL_VERSION);
    cJSON *metric_values = cJSON_AddObjectToObject(tree, "node");
    cJSON *prefixes = cJSON_AddObjectToObject(tree, "prefixes");
    struct slot_status slot = invalidation_thread_get_slot_status(daemon->database->invalidation);
    const struct database *database = daemon->database;
    const struct redis *redis = database->shard->redis_cache.client;
    epoch_enter();
    NODE_METRICS(READ_METRIC)
    for (size_t i = 0; i < daemon->config->prefix_count; i++) {
        struct prefix_state state = prefix_state_get(daemon->database, daemon->config, i);
        read_prefix_metrics(cJSON_AddObjectToObject(prefixes, state.prefix->name), &state);
    }
    epoch_leave();
    read_relay_counters(cJSON_AddObjectToObject(prefixes, ""), nullptr);
    return tree;
}
