#include "admin/explain.h"

#include "admin/config_advisor.h"
#include "admin/sync_call.h"
#include "base/memory.h"
#include "cache/lookup.h"
#include "invalidation/database_state.h"
#include "proxy/session_state.h"
#include "sql/parse_tree.h"

struct explain_context {
    struct command_context *command;
    const char *role;
    struct session_context *session_context; /* of the role's most recent client, or nullptr */
    int64_t connected_at;
    cJSON *row;
    bool has_parameters;
};

static void find_session_context(void *argument, struct proxy_worker *worker)
{
    struct explain_context *explain = argument;
    const struct database_state *database_state =
        database_get_state(explain->command->daemon->database);
    const struct session *session;
    LIST_FOREACH (session, &worker->sessions, list_entry) {
        struct session_context *context = session->context_tracker.context;
        if (!database_state || !context || session->client.connected_at <= explain->connected_at ||
            strcmp(context->role, explain->role) != 0 ||
            strcmp(context->server, database_state->catalog->server_id) != 0)
            continue;
        session_context_release(explain->session_context);
        explain->session_context = session_context_retain(context);
        explain->connected_at = session->client.connected_at;
    }
}

static void set_context_columns(cJSON *row, const struct session_context *context)
{
    struct buffer path = {};
    const cJSON *schema;
    cJSON_ArrayForEach (schema, context->search_path)
        buffer_format(&path, "%s%s", schema == context->search_path->child ? "" : ", ",
                      schema->valuestring);
    row_set_text(row, "role", context->role);
    row_set_text(row, "search_path", buffer_string(&path));
    buffer_free(&path);
}

static void set_keys_column(cJSON *row, const struct prefix *prefix, const struct row_keys *keys)
{
    struct buffer list = {};
    for (struct cursor cursor = cursor_from_bytes(buffer_bytes(&keys->texts));
         cursor.rest.size > 0;) {
        buffer_format(&list, "%s%s:", buffer_size(&list) > 0 ? " " : "", prefix->name);
        buffer_add_bytes(&list, cursor_read_value(&cursor));
    }
    if (buffer_size(&list) > 0)
        row_set_bytes(row, "keys", buffer_bytes(&list));
    buffer_free(&list);
}

static void set_result(cJSON *row, enum relay_reason reason, const struct cache_plan *plan)
{
    row_set_text(row, "verdict", reason == RELAY_NONE ? "cached" : "relayed");
    advisor_explain_relay(row, reason, plan);
}

static void set_rejection(cJSON *row, const char *rule)
{
    char *reason = memory_format("the key is not allowed (%s)", rule);
    row_set_text(row, "verdict", "refused");
    row_set_text(row, "reason", reason);
    free(reason);
}

static void explain_lookup(const struct explain_context *explain, const struct cache_plan *plan,
                           struct bytes literals)
{
    struct cache_thread_context *thread =
        explain->command->daemon->worker_pool->workers[0]->cache_context;
    const struct prefix *prefix = plan->resolved_prefix->prefix;
    /* Parameter values are unknown, so the statement is looked up as for a Describe. */
    struct request request = {.kind = explain->has_parameters ? REQUEST_DESCRIBE : REQUEST_QUERY,
                              .plan = plan,
                              .arguments.literals = literals};
    row_set_text(explain->row, "prefix", prefix->name);
    if (request_read_row_keys(&request, &thread->row_keys) == KEYS_EXTRACTED)
        set_keys_column(explain->row, prefix, &thread->row_keys);
    struct lookup_result result;
    enum lookup_status status = cache_explain(thread, &request, &result);
    if (status == LOOKUP_REFUSED)
        set_rejection(explain->row, result.refusing_rule);
    else
        set_result(explain->row, status == LOOKUP_REPLAN ? RELAY_NO_CATALOG : result.reason, plan);
}

static void explain_normalized_statement(struct explain_context *explain,
                                         const struct database_state *database_state,
                                         struct normalized_statement *statement)
{
    const char *normalized_sql = buffer_string(&statement->normalized_sql);
    if (!explain->session_context)
        explain->session_context =
            advisor_create_default_context(database_state->catalog, explain->role);
    set_context_columns(explain->row, explain->session_context);
    struct parse_tree *tree = parse_tree_new(normalized_sql);
    explain->has_parameters = parse_tree_contains(tree, NODE_PARAMETER);
    parse_tree_free(tree);
    struct cache_plan *plan =
        cache_plan_new(normalized_sql, explain->session_context, database_state->catalog);
    if (plan->reason == RELAY_NONE)
        explain_lookup(explain, plan, buffer_bytes(&statement->literals));
    else
        set_result(explain->row, plan->reason, plan);
    cache_plan_release(plan);
}

/* Runs on a worker thread, whose stack is large enough for the parser. */
static void run_explain(void *argument)
{
    struct explain_context *explain = argument;
    const struct database_state *database_state =
        database_get_state(explain->command->daemon->database);
    struct normalized_statement statement = {};
    if (!database_state)
        set_result(explain->row, RELAY_NO_CATALOG, nullptr);
    else if (!lexer_normalize(&statement, explain->command->arguments))
        set_result(explain->row, RELAY_NOT_UNDERSTOOD, nullptr);
    else
        explain_normalized_statement(explain, database_state, &statement);
    lexer_free(&statement);
}

void explain_statement(struct command_context *context)
{
    const struct names *roles = &context->daemon->config->roles;
    char *role = command_consume_keyword(context, "AS")
                     ? command_consume_argument(context)
                     : memory_copy_string(roles->count ? roles->items[0] : "");
    if (role && context->arguments.size > 0) {
        struct explain_context explain = {
            .command = context, .role = role, .row = result_set_add_row(context->rows)};
        proxy_workers_call_sync(context->daemon->proxy, find_session_context, &explain);
        event_loop_call_sync(context->daemon->worker_pool->workers[0]->loop, run_explain, &explain);
        session_context_release(explain.session_context);
    } else {
        command_set_usage_error(context);
    }
    free(role);
}
