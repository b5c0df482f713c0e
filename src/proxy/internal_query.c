#include "proxy/internal_query.h"

#include "protocol/message_types.h"
#include "protocol/messages.h"

#include <assert.h>
#include <stdlib.h>

#define RESERVED_NAME "seawall scratch"
#define SQL_NO_OPERATION "UNLISTEN \"" RESERVED_NAME "\""
#define SQL_NO_ROWS "SELECT WHERE false"
#define SQL_LIST_STATEMENTS "SELECT name FROM pg_catalog.pg_prepared_statements WHERE NOT from_sql"
#define SQL_SHORT_LOCK_TIMEOUT "SELECT pg_catalog.set_config('lock_timeout', '20ms', true)"

/* Returns the buffer to append the request to. */
static struct buffer *enqueue_request(struct session *session, char type, enum reply_action action)
{
    return server_connection_enqueue(session->server,
                                     (struct outstanding_request){.type = type, .action = action});
}

static void send_close(struct session *session, char target, const char *name,
                       enum reply_action action)
{
    wire_add_target(enqueue_request(session, PqMsg_Close, action), PqMsg_Close, target, name);
}

static void send_parse(struct session *session, const struct wire_parse *parse,
                       enum reply_action action)
{
    send_close(session, TARGET_STATEMENT, parse->name.data, action);
    wire_add_parse(enqueue_request(session, PqMsg_Parse, action), parse);
}

static void send_describe(struct session *session, struct prepared_statement *statement,
                          enum reply_action action)
{
    struct outstanding_request request = {.type = PqMsg_Describe,
                                          .action = action,
                                          .statement = prepared_statement_retain(statement)};
    wire_add_target(server_connection_enqueue(session->server, request), PqMsg_Describe,
                    TARGET_STATEMENT, statement->parse.name.data);
}

/* Parses `sql`, and binds it unless `portal` is nullptr. The statement is closed before any
 * Execute, so that it is gone even if that fails. */
static void bind_sql(struct session *session, const char *sql, const char *portal,
                     enum reply_action action)
{
    send_parse(session,
               &(struct wire_parse){bytes_from_string(RESERVED_NAME), bytes_from_string(sql), {}},
               action);
    if (portal)
        wire_add_bind(enqueue_request(session, PqMsg_Bind, action), portal, RESERVED_NAME);
    send_close(session, TARGET_STATEMENT, RESERVED_NAME, action);
}

/* A named portal is closed afterwards; the unnamed one stays open. */
static void execute_sql(struct session *session, const char *sql, const char *portal,
                        enum reply_action action)
{
    bind_sql(session, sql, portal, action);
    wire_add_execute(enqueue_request(session, PqMsg_Execute, action), portal);
    if (*portal)
        send_close(session, TARGET_PORTAL, portal, action);
}

void internal_query_send_sync(struct session *session)
{
    wire_add_empty_message(enqueue_request(session, PqMsg_Sync, REPLY_IGNORE_ERROR), PqMsg_Sync);
}

/* Executing a portal that does not exist raises an error. Its name appears in the server's log. */
void internal_query_raise_error(struct session *session, enum reply_action action)
{
    wire_add_execute(enqueue_request(session, PqMsg_Execute, action),
                     "seawall ends the transaction as failed");
}

/* The query is parsed each time. If it stayed prepared, the client could replace it with one that
 * reports any role. */
void internal_query_fetch_context(struct session *session, const struct catalog *catalog)
{
    assert(server_connection_is_idle(session->server));
    context_tracker_begin_query(&session->context_tracker, catalog);
    if (statement_registry_begin_reconcile(&session->statements))
        execute_sql(session, SQL_LIST_STATEMENTS, RESERVED_NAME, REPLY_RECONCILE);
    char *sql = session_context_format_query(session->context_tracker.has_temporary_schema);
    execute_sql(session, sql, RESERVED_NAME, REPLY_CONTEXT);
    free(sql);
    internal_query_send_sync(session);
}

void internal_query_describe(struct session *session, struct prepared_statement *statement)
{
    send_describe(session, statement, REPLY_STORE_DESCRIPTION);
}

/* Uses the parameter types that the first Parse inferred, which PostgreSQL would have kept. */
static void prepare_statement(struct session *session, struct prepared_statement *statement,
                              enum reply_action parse_action, enum reply_action describe_action)
{
    struct wire_parse parse = statement->parse;
    parse.types = prepared_statement_get_parameter_types(statement);
    statement_registry_set_state(&session->statements, statement, PREPARE_UNCONFIRMED);
    send_parse(session, &parse, parse_action);
    send_describe(session, statement, describe_action);
}

void internal_query_reprepare(struct session *session, struct prepared_statement *statement)
{
    prepare_statement(session, statement, REPLY_FORWARD_ERROR, REPLY_CHECK_DESCRIPTION);
}

void internal_query_create_placeholder(struct session *session, const char *name)
{
    send_parse(session, &(struct wire_parse){bytes_from_string(name), bytes_from_string(""), {}},
               REPLY_FATAL_ON_ERROR);
}

static void prepare_if_deferred(struct session *session, struct prepared_statement *statement)
{
    if (statement->state != PREPARE_DEFERRED)
        return;
    /* A lock on the statement's tables must not delay the client's unrelated request. */
    if (prepared_statement_get_columns(statement).size > 0)
        execute_sql(session, SQL_SHORT_LOCK_TIMEOUT, RESERVED_NAME, REPLY_IGNORE_ERROR);
    prepare_statement(session, statement, REPLY_IGNORE_ERROR, REPLY_CHECK_DESCRIPTION_IGNORE_ERROR);
    internal_query_send_sync(session);
}

void internal_query_prepare_deferred(struct session *session, bool includes_unnamed)
{
    struct statement_registry *statements = &session->statements;
    size_t cursor = 0;
    for (struct prepared_statement *statement; (statement = map_next(&statements->named, &cursor));)
        prepare_if_deferred(session, statement);
    if (includes_unnamed) {
        prepare_if_deferred(session, statements->unnamed);
        statements->has_stale_unnamed = false;
    }
}

static void close_stale_unnamed(struct session *session, enum reply_action action)
{
    if (session->statements.has_stale_unnamed)
        send_close(session, TARGET_STATEMENT, "", action);
    session->statements.has_stale_unnamed = false;
}

/* Afterwards the server has an unnamed portal if the client believes so, and rejects SET
 * TRANSACTION or VACUUM if it would have on a direct connection. */
static void replay_progress(struct session *session)
{
    enum transaction_progress progress = session->transaction.progress;
    bool has_rows = session->portal.state == PORTAL_ROWS;
    if (progress == PROGRESS_EXECUTED)
        execute_sql(session, SQL_NO_ROWS, has_rows ? "" : RESERVED_NAME, REPLY_FATAL_ON_ERROR);
    else if (has_rows || progress == PROGRESS_SNAPSHOT_TAKEN)
        bind_sql(session, SQL_NO_ROWS, has_rows ? "" : nullptr, REPLY_FATAL_ON_ERROR);
    if (has_rows)
        portal_set_state(&session->portal, PORTAL_PLACEHOLDER);
    else
        portal_close(&session->portal);
}

void internal_query_sync_server_state(struct session *session)
{
    assert(server_connection_is_idle(session->server));
    struct deferred_transaction *transaction = &session->transaction;
    bool has_executed_portal = session->portal.state == PORTAL_COMMAND_EXECUTED;
    close_stale_unnamed(session, REPLY_FATAL_ON_ERROR);
    if (transaction->state == DEFERRED_OPEN)
        execute_sql(session, transaction->begin->normalized_sql.data,
                    has_executed_portal ? "" : RESERVED_NAME, REPLY_FATAL_ON_ERROR);
    else if (has_executed_portal)
        execute_sql(session, SQL_NO_OPERATION, "", REPLY_FATAL_ON_ERROR);
    replay_progress(session);
    deferred_transaction_mark_replayed(transaction);
    sync_batch_set_state(&session->batch, BATCH_NONE);
}

void internal_query_replay_failed_transaction(struct session *session)
{
    assert(server_connection_is_idle(session->server));
    close_stale_unnamed(session, REPLY_RETRY_ON_CANCEL);
    execute_sql(session, session->transaction.begin->normalized_sql.data, RESERVED_NAME,
                REPLY_RETRY_ON_CANCEL);
    internal_query_raise_error(session, REPLY_IGNORE_ERROR);
    internal_query_send_sync(session);
}

/* These cannot be cancelled in turn: Close and Sync neither start the statement timer nor check for
 * a cancel request. */
void internal_query_clean_up(struct session *session)
{
    send_close(session, TARGET_STATEMENT, RESERVED_NAME, REPLY_IGNORE_ERROR);
    if (!statement_registry_is_unnamed_on_server(&session->statements))
        send_close(session, TARGET_STATEMENT, "", REPLY_IGNORE_ERROR);
    internal_query_send_sync(session);
}
