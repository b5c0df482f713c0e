#include "proxy/local_command.h"

#include "base/memory.h"
#include "protocol/messages.h"

#include <assert.h>

void local_command_record_sql(struct session *session, struct bytes normalized_sql)
{
    struct bytes name = parse_deallocated_name(normalized_sql);
    free(session->current.deallocated_name);
    session->current.deallocated_name = name.data ? memory_copy(name.data, name.size) : nullptr;
}

void local_command_record_statement(struct session *session,
                                    const struct prepared_statement *statement)
{
    struct normalized_statement *lexed = &session->proxy_worker->workspace.lexed;
    if (prepared_statement_get_kind(statement) == STATEMENT_KIND_DEALLOCATE &&
        lexer_normalize(lexed, statement->parse.sql))
        local_command_record_sql(session, buffer_bytes(&lexed->normalized_sql));
}

/* True if the server has none of the statements concerned. An empty `name` means ALL. */
static bool can_deallocate(const struct statement_registry *statements, const char *name)
{
    if (*name) {
        const struct prepared_statement *statement =
            statement_registry_find(statements, bytes_from_string(name));
        return statement && statement->state == PREPARE_DEFERRED;
    }
    return !statements->has_unknown_names && statements->deferred_count == statements->named.count;
}

/* A BEGIN is deferred if the last known session context allowed caching, even if that is stale. It
 * is relayed if the server has to start a transaction_timeout timer. */
static enum step check_begin(struct message_context *context)
{
    const struct session *session = context->session;
    enum step step = message_context_ensure_idle_server(context);
    if (step != STEP_DONE)
        return step;
    if (session->transaction.state != DEFERRED_NONE ||
        session->transaction.progress != PROGRESS_NONE)
        return STEP_RELAY;
    const struct session_context *last_known = session->context_tracker.context;
    if (last_known && last_known->transaction_timeout == 0 &&
        session_context_check_cacheable(last_known, context->catalog) == RELAY_NONE)
        return STEP_DONE;
    step = message_context_ensure_session_context(context);
    return step == STEP_DONE ? STEP_RELAY : step;
}

enum step local_command_check(struct message_context *context)
{
    const struct session *session = context->session;
    const char *name = session->current.deallocated_name;
    bool is_local = false;
    switch (context->info->kind) {
    case STATEMENT_KIND_BEGIN:
        return check_begin(context);
    case STATEMENT_KIND_COMMIT:
    case STATEMENT_KIND_ROLLBACK:
        is_local = deferred_transaction_is_active(&session->transaction);
        break;
    case STATEMENT_KIND_DEALLOCATE:
        is_local = session->transaction.state != DEFERRED_FAILED && name &&
                   can_deallocate(&session->statements, name);
        break;
    default:
        break;
    }
    return is_local && server_connection_is_idle(session->server) ? STEP_DONE : STEP_RELAY;
}

static void execute_deallocate(struct session *session, struct buffer *out)
{
    const char *name = session->current.deallocated_name;
    assert(name);
    wire_add_command_complete(out, *name ? "DEALLOCATE" : "DEALLOCATE ALL");
    if (*name)
        statement_registry_remove(&session->statements, bytes_from_string(name));
    else
        statement_registry_remove_all_named(&session->statements);
    deferred_transaction_advance(&session->transaction, PROGRESS_EXECUTED);
}

void local_command_execute(struct message_context *context)
{
    struct session *session = context->session;
    struct statement_info *info = context->info;
    message_context_count_local(context);
    event_loop_request_busy_poll(session->worker_client.worker->loop);
    if (info->kind == STATEMENT_KIND_BEGIN) {
        deferred_transaction_begin(&session->transaction, info);
        wire_add_command_complete(context->out, info->command_tag);
    } else if (info->kind == STATEMENT_KIND_DEALLOCATE) {
        execute_deallocate(session, context->out);
    } else {
        bool commits =
            info->kind == STATEMENT_KIND_COMMIT && session->transaction.state == DEFERRED_OPEN;
        wire_add_command_complete(context->out, commits ? "COMMIT" : "ROLLBACK");
        session_end_transaction(session);
    }
}
