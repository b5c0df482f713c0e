#include "admin/show_statements.h"

#include "admin/config_advisor.h"
#include "admin/sync_call.h"
#include "base/memory.h"
#include "invalidation/database_state.h"
#include "proxy/proxy_worker.h"

constexpr size_t MAX_ROWS = 50;

struct merged_statement {
    char *normalized_sql;
    bool is_read;
    uint64_t cached_count;
    uint64_t relayed_count;
    enum relay_reason reason;
    struct session_context *context; /* of its most recent plan, or nullptr */
};

struct statement_stats {
    const struct database *database;
    struct map by_normalized_sql;
    struct merged_statement **statements;
    size_t count;
    cJSON *row; /* the output row for `current` */
    const struct merged_statement *current;
};

static void merge_statement(struct statement_stats *stats, const struct statement_info *info)
{
    struct merged_statement *merged = map_get(&stats->by_normalized_sql, info->normalized_sql);
    if (!merged) {
        merged = *ARRAY_PUSH(stats->statements, stats->count) = memory_new(sizeof *merged);
        merged->normalized_sql = memory_copy_string(info->normalized_sql.data);
        merged->is_read = info->kind == STATEMENT_KIND_READ || info->reason == RELAY_NO_PREFIX;
        map_put(&stats->by_normalized_sql, bytes_from_string(merged->normalized_sql), merged);
    }
    if (info->relayed_count > merged->relayed_count)
        merged->reason = info->reason;
    if (info->plan_count > 0 && (!merged->context || info->relayed_count > merged->relayed_count)) {
        session_context_release(merged->context);
        merged->context = session_context_retain(info->plans[0]->context);
    }
    merged->cached_count += info->cached_count;
    merged->relayed_count += info->relayed_count;
}

static void merge_worker_statements(void *stats, struct proxy_worker *worker)
{
    size_t cursor = 0;
    for (const struct statement_info *info;
         (info = map_next(&worker->workspace.statement_cache.by_normalized_sql, &cursor));)
        if (info->cached_count + info->relayed_count > 0)
            merge_statement(stats, info);
}

static int compare_execution_counts(const void *a, const void *b)
{
    const struct merged_statement *first = *(struct merged_statement *const *)a;
    const struct merged_statement *second = *(struct merged_statement *const *)b;
    uint64_t counts[] = {first->cached_count + first->relayed_count,
                         second->cached_count + second->relayed_count};
    return (counts[0] < counts[1]) - (counts[0] > counts[1]);
}

/* Workers record statements only while a catalog exists, so the database state is not nullptr. */
static struct cache_plan *replan_statement(const struct database *database,
                                           const struct merged_statement *merged)
{
    const struct catalog *catalog = database_get_state(database)->catalog;
    struct session_context *context = merged->context
                                          ? session_context_retain(merged->context)
                                          : advisor_create_default_context(catalog, nullptr);
    struct cache_plan *plan = cache_plan_new(merged->normalized_sql, context, catalog);
    session_context_release(context);
    return plan;
}

static void set_statement_columns(void *argument)
{
    const struct statement_stats *stats = argument;
    const struct merged_statement *merged = stats->current;
    struct cache_plan *plan = merged->is_read ? replan_statement(stats->database, merged) : nullptr;
    row_set_bytes(stats->row, "statement", bytes_from_string(merged->normalized_sql));
    row_set_number(stats->row, "cached", (double)merged->cached_count);
    row_set_number(stats->row, "relayed", (double)merged->relayed_count);
    if (plan && plan->reason == RELAY_NONE)
        row_set_text(stats->row, "prefix", plan->resolved_prefix->prefix->name);
    /* A read's reason is RELAY_NO_PREFIX until it has been relayed under the current catalog. */
    enum relay_reason reason = merged->reason;
    if (plan && reason == RELAY_NO_PREFIX && (merged->context || plan->reason != RELAY_ROLE))
        reason = plan->reason;
    advisor_explain_relay(stats->row, reason, plan);
    cache_plan_release(plan);
}

/* Each row is built in a separate call on the worker, so that it serves its clients in between. */
void show_statements(struct command_context *context)
{
    struct statement_stats stats = {.database = context->daemon->database};
    proxy_workers_call_sync(context->daemon->proxy, merge_worker_statements, &stats);
    map_clear(&stats.by_normalized_sql, nullptr);
    if (stats.count > 1)
        qsort(stats.statements, stats.count, sizeof *stats.statements, compare_execution_counts);
    for (size_t i = 0; i < stats.count; i++) {
        if (i < MAX_ROWS) {
            stats.row = result_set_add_row(context->rows);
            stats.current = stats.statements[i];
            event_loop_call_sync(context->daemon->worker_pool->workers[0]->loop,
                                 set_statement_columns, &stats);
        }
        session_context_release(stats.statements[i]->context);
        free(stats.statements[i]->normalized_sql);
        free(stats.statements[i]);
    }
    free(stats.statements);
}
