#include "proxy/internal_reply.h"

#include "protocol/message_types.h"
#include "protocol/messages.h"

constexpr size_t PROCESS_ID_SIZE = 4;

bool reply_is_cancellation(const struct message *reply)
{
    return reply->type == PqMsg_ErrorResponse &&
           strcmp(wire_get_error_field(reply->body, ERROR_FIELD_SQLSTATE),
                  SQLSTATE_QUERY_CANCELED) == 0;
}

static bool is_fatal(const struct message *error)
{
    const char *severity = wire_get_error_field(error->body, ERROR_FIELD_SEVERITY_NONLOCALIZED);
    return strcmp(severity, "FATAL") == 0 || strcmp(severity, "PANIC") == 0;
}

static bool forwards_error(enum reply_action action)
{
    return action == REPLY_FROM_PORTAL || action == REPLY_FORWARD_ERROR ||
           action == REPLY_FATAL_ON_ERROR || action == REPLY_STORE_DESCRIPTION ||
           action == REPLY_CHECK_DESCRIPTION;
}

static void handle_cancellation(struct session *session, enum reply_action action,
                                const struct message *error)
{
    cancel_recovery_start(&session->recovery, session->server, forwards_error(action));
    if (action == REPLY_FATAL_ON_ERROR)
        deferred_transaction_cancel_replay(&session->transaction);
    /* A cancel request was meant for the client's statement. A timeout applies only to the injected
     * one, and the two differ only in their text. */
    if (!forwards_error(action) &&
        strstr(wire_get_error_field(error->body, ERROR_FIELD_MESSAGE), "user request"))
        session->current.is_cancelled = true;
}

/* Returns whether the error is to be forwarded. */
static bool handle_error(struct session *session, enum reply_action action,
                         const struct message *error)
{
    if (is_fatal(error) || action == REPLY_FROM_PORTAL)
        return true;
    if (action == REPLY_RESULT_TYPE_CHANGED) {
        wire_add_error(session_get_output(session),
                       &(struct wire_error){.severity = "ERROR",
                                            .sqlstate = "0A000",
                                            .message = "cached plan must not change result type",
                                            .routine = "RevalidateCachedQuery"});
        return false;
    }
    bool is_cancellation = reply_is_cancellation(error);
    if (!is_cancellation && (action == REPLY_FATAL_ON_ERROR || action == REPLY_RETRY_ON_CANCEL)) {
        session_close(session, "PostgreSQL refused to replay a deferred transaction");
        return true;
    }
    if (is_cancellation)
        handle_cancellation(session, action, error);
    if (action == REPLY_CONTEXT || action == REPLY_RECONCILE)
        context_tracker_fail_query(&session->context_tracker, is_cancellation);
    return forwards_error(action);
}

static void handle_context_row(struct session *session, struct bytes row)
{
    struct cursor cursor = cursor_from_bytes(row);
    cursor_read_u16(&cursor);
    struct bytes process_id = cursor_read_value(&cursor);
    struct bytes text = cursor_read_value(&cursor);
    struct bytes cancel_key = session->client.cancel_key;
    bool is_valid = cursor_is_finished(&cursor) && process_id.size == PROCESS_ID_SIZE && text.data;
    /* Another process id than that of BackendKeyData means a connection pooler, behind which the
     * next statement may run on a backend with another context. */
    if (is_valid && (cancel_key.size < PROCESS_ID_SIZE ||
                     memcmp(process_id.data, cancel_key.data, PROCESS_ID_SIZE) != 0))
        session->uncacheable_reason = RELAY_POOLER;
    if (is_valid && session->uncacheable_reason == RELAY_NONE)
        context_tracker_complete_query(&session->context_tracker, text);
    else
        context_tracker_fail_query(&session->context_tracker, false);
}

static void handle_statement_name_row(struct session *session, struct bytes row)
{
    struct cursor cursor = cursor_from_bytes(row);
    cursor_read_u16(&cursor);
    statement_registry_mark_present(&session->statements, cursor_read_value(&cursor));
}

/* `reply` is a ParameterDescription, a RowDescription or NoData. */
static void handle_description(struct session *session, const struct outstanding_request *request,
                               const struct message *reply)
{
    struct prepared_statement *statement = request->statement;
    bool is_first = request->action == REPLY_STORE_DESCRIPTION;
    if (reply->type == PqMsg_ParameterDescription) {
        if (is_first)
            prepared_statement_set_description(statement, reply_get_bytes(reply), reply->size);
        return;
    }
    if (!is_first && statement->unobserved_batch != session->batch.number &&
        reply->type != PqMsg_NoData &&
        !wire_columns_match(reply->body, prepared_statement_get_columns(statement))) {
        statement_registry_set_state(&session->statements, statement, PREPARE_OUTDATED);
        return;
    }
    statement->description.end = statement->parameter_description_size;
    buffer_add_bytes(&statement->description, reply_get_bytes(reply));
    statement->validated_plan = (struct digest){};
    statement->unobserved_batch = 0;
    statement_registry_set_state(&session->statements, statement, PREPARE_CONFIRMED);
}

bool internal_reply_handle(struct session *session, const struct outstanding_request *request,
                           const struct message *reply)
{
    enum reply_action action = request->action;
    char type = reply->type;
    if (type == PqMsg_NotificationResponse || type == PqMsg_ParameterStatus)
        return true;
    if (type == PqMsg_ErrorResponse)
        return handle_error(session, action, reply);
    if (type == PqMsg_NoticeResponse)
        return action == REPLY_FORWARD_ERROR || action == REPLY_FROM_PORTAL;

    if (action == REPLY_CONTEXT && type == PqMsg_DataRow)
        handle_context_row(session, reply->body);
    else if (action == REPLY_RECONCILE && type == PqMsg_DataRow)
        handle_statement_name_row(session, reply->body);
    else if (action == REPLY_RECONCILE && type == PqMsg_CommandComplete)
        statement_registry_end_reconcile(&session->statements);
    else if (action == REPLY_FROM_PORTAL && type == PqMsg_RowDescription)
        portal_describe(&session->portal, session_get_output(session));
    else if (action == REPLY_FROM_PORTAL && type == PqMsg_CommandComplete)
        portal_execute(&session->portal, session_get_output(session), request->row_limit);
    else if (request->type == PqMsg_Describe && request->statement)
        handle_description(session, request, reply);
    return false;
}
