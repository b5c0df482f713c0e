#include "proxy/forward_request.h"

#include "base/memory.h"
#include "protocol/message_types.h"
#include "protocol/messages.h"
#include "proxy/internal_query.h"

#include <assert.h>

/* The leading fields of a message, which can be read before its end has been received. A name's
 * `data` is nullptr if the message has no such field. */
struct message_target {
    struct bytes statement;
    struct bytes portal;
    size_t row_limit;
};

static struct message_target read_target(const struct message *message)
{
    struct message_target target = {};
    struct cursor cursor = cursor_from_bytes(message->body);
    if (message->type == PqMsg_Bind) {
        target.portal = cursor_read_string(&cursor);
        target.statement = cursor_read_string(&cursor);
    } else if (message->type == PqMsg_Describe || message->type == PqMsg_Close) {
        char kind = cursor_read_byte(&cursor);
        *(kind == TARGET_STATEMENT ? &target.statement : &target.portal) =
            cursor_read_string(&cursor);
    } else if (message->type == PqMsg_Execute) {
        cursor.failed = !wire_read_execute(message->body, &target.portal, &target.row_limit);
    }
    return cursor.failed ? (struct message_target){} : target;
}

static bool is_unnamed(struct bytes name)
{
    return name.data && name.size == 0;
}

static struct buffer *enqueue_parse(struct session *session, struct prepared_statement *statement,
                                    enum reply_action action)
{
    statement_registry_begin_change(&session->statements, statement);
    return server_connection_enqueue(
        session->server,
        (struct outstanding_request){.type = PqMsg_Parse,
                                     .changes_statements = true,
                                     .action = action,
                                     .statement = prepared_statement_retain(statement)});
}

/* A read whose Parse was relayed can be answered locally later, once its description is known. */
static void request_description(struct session *session, struct prepared_statement *statement)
{
    bool awaits_analysis = statement->parse.sql.data && !statement->info;
    if (prepared_statement_get_kind(statement) != STATEMENT_KIND_READ && !awaits_analysis)
        return;
    buffer_clear(&statement->description);
    if (!prepared_statement_is_unnamed(statement) && session->uncacheable_reason == RELAY_NONE &&
        (!statement->depends_on_parse_settings || statement->parse_context))
        internal_query_describe(session, statement);
}

static enum step flush_and_await_server(struct session *session)
{
    wire_add_empty_message(&session->server->stream->out, PqMsg_Flush);
    return session_await_server(session);
}

/* For a Bind or Describe of a statement that the server lacks, or has with other result columns. */
static enum step reprepare_statement(struct session *session, struct prepared_statement *statement)
{
    if (session->current.is_reprepared) {
        if (statement->state == PREPARE_OUTDATED)
            internal_query_raise_error(session, REPLY_RESULT_TYPE_CHANGED);
        return STEP_DONE;
    }
    if (session->statements.pending_change_count > 0)
        return flush_and_await_server(session);
    /* The client has seen no description, so there is none to compare and no need to wait. */
    if (statement->unobserved_batch == session->batch.number &&
        prepared_statement_is_unnamed(statement)) {
        statement_registry_set_state(&session->statements, statement, PREPARE_UNCONFIRMED);
        wire_add_parse(enqueue_parse(session, statement, REPLY_FORWARD_ERROR), &statement->parse);
        return STEP_DONE;
    }
    session->current.is_reprepared = true;
    internal_query_reprepare(session, statement);
    return flush_and_await_server(session);
}

/* Sends the deferred statements and the deferred transaction, if the server connection is idle. */
static enum step replay_deferred_state(struct session *session, const struct message *message,
                                       struct bytes statement_name)
{
    struct statement_registry *statements = &session->statements;
    bool is_server_idle = server_connection_is_idle(session->server);
    /* No error can make the server skip the first message of a batch, so the old unnamed statement
     * is certain to be dropped. */
    bool replaces_unnamed =
        session->server->state == SERVER_SYNCED && statements->pending_change_count == 0 &&
        (message->type == PqMsg_Query || prepared_statement_is_unnamed(session->current.statement));
    /* A deferred unnamed statement is normally sent when it is used. In a transaction block that
     * may be too late, since a Parse is rejected once the transaction has failed. */
    bool is_unnamed_due = deferred_transaction_is_active(&session->transaction) &&
                          !replaces_unnamed && !is_unnamed(statement_name) && statements->unnamed &&
                          statements->unnamed->state == PREPARE_DEFERRED;
    if (is_server_idle && (statements->deferred_count > 0 || is_unnamed_due)) {
        internal_query_prepare_deferred(session, is_unnamed_due);
        return session_await_server(session);
    }
    if (replaces_unnamed) {
        statement_registry_remove(statements, UNNAMED);
        statements->has_stale_unnamed = false;
    }
    if (is_server_idle && session->transaction.state == DEFERRED_FAILED) {
        internal_query_replay_failed_transaction(session);
        return session_await_server(session);
    }
    if (is_server_idle)
        internal_query_sync_server_state(session);
    return STEP_DONE;
}

/* Makes sure that the server has the statement that the message uses or deallocates. */
static enum step ensure_statement_on_server(struct session *session, const struct message *message,
                                            struct bytes statement_name)
{
    const struct server_connection *server = session->server;
    if (server->state == SERVER_SKIPPING || server->state == SERVER_UNTRACKED ||
        server->is_copying_in)
        return STEP_DONE;
    const char *deallocated_name = session->current.deallocated_name;
    if (deallocated_name && *deallocated_name) {
        const struct prepared_statement *deallocated =
            statement_registry_find(&session->statements, bytes_from_string(deallocated_name));
        if (deallocated && deallocated->state == PREPARE_UNCONFIRMED)
            internal_query_create_placeholder(session, deallocated->parse.name.data);
    }
    if (!statement_name.data || message->type == PqMsg_Close)
        return STEP_DONE;
    struct prepared_statement *statement =
        statement_registry_find(&session->statements, statement_name);
    return statement && statement->state != PREPARE_CONFIRMED
               ? reprepare_statement(session, statement)
               : STEP_DONE;
}

static bool depends_on_server_state(char type)
{
    switch (type) {
    case PqMsg_Query:
    case PqMsg_Parse:
    case PqMsg_Bind:
    case PqMsg_Describe:
    case PqMsg_Execute:
    case PqMsg_Close:
    case PqMsg_Sync:
    case PqMsg_FunctionCall:
        return true;
    default:
        return false;
    }
}

static unsigned get_bind_effects(struct session *session, struct bytes statement_name)
{
    const struct statement_registry *statements = &session->statements;
    if (!statement_name.data || server_connection_is_untracked(session->server))
        return EFFECT_ANY;
    struct prepared_statement *statement = statement_registry_find(statements, statement_name);
    if (statement) {
        prepared_statement_refresh(statement, session_get_catalog(session));
        return prepared_statement_get_effects(statement) | statements->pending_parse_effects;
    }
    bool is_pending = statements->pending_parse &&
                      bytes_equal(statements->pending_parse->parse.name, statement_name);
    return is_pending && (statement_name.size == 0 || !statements->has_unknown_names)
               ? statements->pending_parse_effects
               : EFFECT_ANY;
}

static void record_effects(struct session *session, const struct message *message,
                           struct bytes statement_name)
{
    unsigned effects = 0;
    if (message->type == PqMsg_Bind)
        effects = get_bind_effects(session, statement_name);
    else if (message->type == PqMsg_Query || message->type == PqMsg_FunctionCall)
        effects = session->current.effects;
    session->commit_wait.effects |= effects;
    /* More than a plain SET: user code can run DEALLOCATE and PREPARE. */
    if ((effects & EFFECT_CONTEXT) && effects != EFFECT_CONTEXT)
        session->statements.needs_reconcile = true;
    context_tracker_record_request(&session->context_tracker, message,
                                   message->type == PqMsg_Parse
                                       ? prepared_statement_get_effects(session->current.statement)
                                       : effects,
                                   server_connection_is_idle(session->server));
    cache_client_record_input(&session->cache_client);
}

static char *move_string(char **owner)
{
    char *string = *owner;
    *owner = nullptr;
    return string;
}

/* Returns the owned name of the statement that the message closes or deallocates, or nullptr. For a
 * DEALLOCATE in the extended protocol, the name is carried from the Bind to the Execute. */
static char *extract_removed_name(struct session *session, const struct message *message,
                                  const struct message_target *target)
{
    char type = message->type;
    if (type == PqMsg_Execute && is_unnamed(target->portal))
        return move_string(&session->bound_deallocated_name);
    if (type != PqMsg_Describe && type != PqMsg_Flush)
        free(move_string(&session->bound_deallocated_name));
    if (type == PqMsg_Bind && is_unnamed(target->portal))
        session->bound_deallocated_name = move_string(&session->current.deallocated_name);
    if (type == PqMsg_Close && target->statement.data)
        return memory_copy(target->statement.data, truncate_identifier(target->statement).size);
    return type == PqMsg_Query ? move_string(&session->current.deallocated_name) : nullptr;
}

static void enqueue_client_request(struct session *session, const struct message *message,
                                   const struct message_target *target)
{
    char type = message->type;
    struct outstanding_request request = {
        .type = type,
        .changes_statements = (type == PqMsg_Close && target->statement.data) ||
                              (type == PqMsg_Query && session->statements.unnamed),
        .action = REPLY_FORWARD,
        .row_limit = target->row_limit,
        .statement_name = extract_removed_name(session, message, target),
    };
    if (session->portal.state == PORTAL_PLACEHOLDER &&
        (type == PqMsg_Query || is_unnamed(target->portal))) {
        if (type == PqMsg_Execute || type == PqMsg_Describe)
            request.action = REPLY_FROM_PORTAL;
        else
            portal_set_state(&session->portal, PORTAL_PLACEHOLDER_REPLACED);
    }
    if (request.changes_statements)
        statement_registry_begin_change(&session->statements, nullptr);
    server_connection_enqueue(session->server, request);
}

static void send_client_parse(struct session *session, const struct message *message)
{
    struct prepared_statement *statement = prepared_statement_retain(session->current.statement);
    enqueue_parse(session, statement, REPLY_FORWARD);
    session_send_message(session, message);
    if (session->client.request_transfer.remaining_size == 0)
        request_description(session, statement);
    prepared_statement_release(statement);
}

void forward_request(struct session *session, const struct message *message)
{
    assert(session->server);
    struct message_target target = read_target(message);
    session->current.is_relayed = true;
    if (depends_on_server_state(message->type) &&
        (replay_deferred_state(session, message, target.statement) == STEP_WAIT ||
         ensure_statement_on_server(session, message, target.statement) == STEP_WAIT))
        return;
    if (session_is_in_cached_database(session))
        record_effects(session, message, target.statement);
    session->server->awaits_ready = true;
    if (message->type == PqMsg_Sync || message->type == PqMsg_Query)
        session->batch.number++;

    if (session->current.statement) {
        send_client_parse(session, message);
    } else {
        enqueue_client_request(session, message, &target);
        session_send_message(session, message);
    }
}
