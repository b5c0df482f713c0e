#include "proxy/simple_query.h"

#include "protocol/messages.h"
#include "proxy/local_command.h"
#include "proxy/local_read.h"
#include "proxy/local_reply.h"

/* As in PostgreSQL, a Query destroys the unnamed statement and the unnamed portal. */
static void drop_unnamed_objects(struct session *session)
{
    statement_registry_drop_unnamed_locally(&session->statements);
    portal_close(&session->portal);
}

static enum step handle_read(struct message_context *context,
                             const struct normalized_statement *lexed)
{
    enum step step = local_read_ensure_plan(context, lexed->has_non_ascii);
    if (step != STEP_DONE)
        return step;
    struct request request = {.kind = REQUEST_QUERY,
                              .plan = context->plan,
                              .arguments.literals = buffer_bytes(&lexed->literals)};
    if ((step = local_read_look_up(context, &request)) != STEP_DONE)
        return step;
    drop_unnamed_objects(context->session);
    buffer_add_bytes(context->out, entry_get_reply(context->entry));
    deferred_transaction_advance(&context->session->transaction, PROGRESS_EXECUTED);
    message_context_count_local(context);
    return STEP_DONE;
}

static enum step handle_command(struct message_context *context,
                                const struct normalized_statement *lexed)
{
    local_command_record_sql(context->session, buffer_bytes(&lexed->normalized_sql));
    enum step step = lexed->has_non_ascii ? STEP_RELAY : local_command_check(context);
    if (step == STEP_RELAY)
        return message_context_relay(context, RELAY_NOT_A_READ);
    if (step != STEP_DONE)
        return step;
    drop_unnamed_objects(context->session);
    local_command_execute(context);
    return STEP_DONE;
}

enum step simple_query_handle(struct message_context *context)
{
    struct session *session = context->session;
    struct statement_workspace *workspace = &session->proxy_worker->workspace;
    struct normalized_statement *lexed = &workspace->lexed;
    struct bytes sql;
    if (!wire_read_query(context->message->body, &sql) || !lexer_normalize(lexed, sql))
        return message_context_relay(context, RELAY_NOT_UNDERSTOOD);
    context->info = statement_cache_intern(&workspace->statement_cache,
                                           buffer_bytes(&lexed->normalized_sql), context->catalog);
    session->current.effects = context->info->effects;
    if (session->uncacheable_reason != RELAY_NONE)
        return message_context_relay(context, session->uncacheable_reason);
    if (context->info->kind == STATEMENT_KIND_OTHER)
        return message_context_relay(context, context->info->reason);
    /* Whether a Query ends the implicit transaction of an open batch depends on the server version.
     */
    if (session->batch.state == BATCH_OPEN &&
        !deferred_transaction_is_active(&session->transaction))
        return message_context_relay(context, RELAY_PROTOCOL);

    enum step step = context->info->kind == STATEMENT_KIND_READ ? handle_read(context, lexed)
                                                                : handle_command(context, lexed);
    if (step == STEP_DONE)
        local_reply_finish_batch(session);
    return step;
}
