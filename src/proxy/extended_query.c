#include "proxy/extended_query.h"

#include "cache/prefetch.h"
#include "protocol/message_types.h"
#include "protocol/messages.h"
#include "proxy/bind_request.h"
#include "proxy/local_command.h"
#include "proxy/local_read.h"

/* The size of a list with no elements, which has only its 16-bit count. */
constexpr size_t EMPTY_LIST_SIZE = 2;

static enum step parse_read(struct message_context *context, struct prepared_statement *statement)
{
    struct session *session = context->session;
    enum step step = local_read_ensure_plan(context, statement->has_non_ascii);
    if (step == STEP_DONE)
        step = local_read_look_up_description(context, statement, statement->parse.types);
    if (step != STEP_DONE)
        return step;
    local_read_store_description(context, statement);
    statement->unobserved_batch = session->batch.number;
    if (statement->depends_on_parse_settings)
        statement->parse_context = session_context_retain(session->context_tracker.context);
    deferred_transaction_advance(&session->transaction, PROGRESS_SNAPSHOT_TAKEN);
    return STEP_DONE;
}

static enum step parse_command(struct message_context *context,
                               struct prepared_statement *statement)
{
    static const char no_parameters_or_rows[] = {
        PqMsg_ParameterDescription, 0, 0, 0, 6, 0, 0, PqMsg_NoData, 0, 0, 0, 4};
    if (statement->parse.types.size != EMPTY_LIST_SIZE || statement->has_non_ascii)
        return STEP_RELAY;
    prepared_statement_set_description(
        statement, (struct bytes){no_parameters_or_rows, sizeof no_parameters_or_rows},
        WIRE_HEADER_SIZE + EMPTY_LIST_SIZE);
    local_command_record_statement(context->session, statement);
    return local_command_check(context);
}

/* Whether PostgreSQL is certain to accept `name` for a new statement, and it can be stored. */
static bool is_name_available(const struct statement_registry *statements, struct bytes name)
{
    return name.size == 0 ||
           (!statements->has_unknown_names && !statement_registry_find(statements, name) &&
            statement_registry_has_capacity(statements) && bytes_are_ascii(name));
}

enum step extended_query_handle_parse(struct message_context *context)
{
    struct session *session = context->session;
    struct prepared_statement *statement = session->current.statement;
    enum statement_kind kind = prepared_statement_get_kind(statement);
    if (kind == STATEMENT_KIND_OTHER || session->uncacheable_reason != RELAY_NONE ||
        !is_name_available(&session->statements, statement->parse.name))
        return STEP_RELAY;
    context->info = statement->info;
    enum step step = kind == STATEMENT_KIND_READ ? parse_read(context, statement)
                                                 : parse_command(context, statement);
    if (step == STEP_RELAY)
        statement->relay_reason = context->relay_reason;
    if (step != STEP_DONE)
        return step;
    if (prepared_statement_is_unnamed(statement))
        statement_registry_drop_unnamed_locally(&session->statements);
    statement_registry_add(&session->statements, statement, PREPARE_DEFERRED);
    wire_add_empty_message(context->out, PqMsg_ParseComplete);
    return STEP_DONE;
}

static enum step bind_read(struct message_context *context, struct prepared_statement *statement,
                           const struct wire_bind *bind)
{
    struct session *session = context->session;
    enum step step = local_read_validate_statement(context, statement);
    if (step != STEP_DONE)
        return step;
    struct request request;
    if (!bind_request_build(&request, statement, context->plan, bind))
        return message_context_relay(context, RELAY_PROTOCOL);
    step = local_read_look_up(context, &request);
    if (prefetch_should_start(&session->cache_client))
        bind_request_prefetch(session, statement, message_context_get_following_input(context),
                              context->catalog);
    if (step != STEP_DONE)
        return step;
    statement->unobserved_batch = 0;
    deferred_transaction_advance(&session->transaction, PROGRESS_SNAPSHOT_TAKEN);
    message_context_count_local(context);
    return STEP_DONE;
}

/* Whether `input` starts with an Execute of the unnamed portal, perhaps after its Describe. */
static bool starts_with_execute(struct bytes input)
{
    static const char unnamed_portal[] = {TARGET_PORTAL, '\0'};
    struct message next;
    if (wire_peek(input, &next) == WIRE_COMPLETE && next.type == PqMsg_Describe &&
        bytes_equal(next.body, (struct bytes){unnamed_portal, sizeof unnamed_portal}))
        input = bytes_skip(input, next.size);
    struct bytes portal;
    size_t row_limit;
    return wire_peek(input, &next) == WIRE_COMPLETE && next.type == PqMsg_Execute &&
           wire_read_execute(next.body, &portal, &row_limit) && portal.size == 0;
}

/* A command's portal can have no placeholder on the server, so it must be executed at once. */
static enum step bind_command(struct message_context *context, struct prepared_statement *statement,
                              const struct wire_bind *bind)
{
    local_command_record_statement(context->session, statement);
    bool is_supported = prepared_statement_has_description(statement) &&
                        bind->parameter_count == 0 &&
                        bind->parameter_formats.size <= sizeof(uint16_t) &&
                        starts_with_execute(message_context_get_following_input(context));
    enum step step = is_supported ? local_command_check(context) : STEP_RELAY;
    return step == STEP_RELAY ? message_context_relay(context, RELAY_NOT_A_READ) : step;
}

/* A relayed Parse that is still outstanding will most likely succeed, so it takes precedence. */
static struct prepared_statement *find_bound_statement(const struct statement_registry *statements,
                                                       struct bytes name)
{
    struct prepared_statement *pending = statements->pending_parse;
    return pending && bytes_equal(pending->parse.name, name)
               ? pending
               : statement_registry_find(statements, name);
}

enum step extended_query_handle_bind(struct message_context *context)
{
    struct session *session = context->session;
    struct wire_bind bind;
    if (!wire_read_bind(context->message->body, &bind))
        return message_context_relay(context, RELAY_PROTOCOL);
    struct prepared_statement *statement =
        find_bound_statement(&session->statements, bind.statement);
    if (statement)
        prepared_statement_refresh(statement, context->catalog);
    if (!statement || !statement->info)
        return message_context_relay(context, RELAY_NOT_UNDERSTOOD);
    context->info = statement->info;
    enum statement_kind kind = prepared_statement_get_kind(statement);
    if (session->uncacheable_reason != RELAY_NONE)
        return message_context_relay(context, session->uncacheable_reason);
    if (kind == STATEMENT_KIND_OTHER)
        return message_context_relay(context, context->info->reason);
    if (statement == session->statements.pending_parse && statement->relay_reason != RELAY_NONE)
        return message_context_relay(context, statement->relay_reason);
    if (bind.portal.size > 0)
        return message_context_relay(context, RELAY_PROTOCOL);

    enum step step = kind == STATEMENT_KIND_READ ? bind_read(context, statement, &bind)
                                                 : bind_command(context, statement, &bind);
    if (step != STEP_DONE)
        return step;
    portal_bind(&session->portal, statement, kind == STATEMENT_KIND_READ ? context->entry : nullptr,
                bind.result_formats);
    wire_add_empty_message(context->out, PqMsg_BindComplete);
    return STEP_DONE;
}

static bool is_local_portal(const struct session *session, struct bytes name)
{
    return name.size == 0 &&
           (session->portal.state == PORTAL_ROWS || session->portal.state == PORTAL_COMMAND);
}

/* Reads a Describe or a Close. Returns false if it must be relayed. */
static bool read_local_target(const struct message_context *context, char *target,
                              struct bytes *name)
{
    return wire_read_target(context->message->body, target, name) &&
           server_connection_is_idle(context->session->server) &&
           context->session->uncacheable_reason == RELAY_NONE;
}

static enum step validate_description(struct message_context *context,
                                      struct prepared_statement *statement)
{
    enum step step = local_read_validate_statement(context, statement);
    /* The lookup waits for any required catalog barrier. The Parse has done so in this batch. */
    if (step != STEP_DONE || statement->unobserved_batch == context->session->batch.number)
        return step;
    return local_read_look_up_description(context, statement,
                                          prepared_statement_get_parameter_types(statement));
}

static enum step describe_statement(struct message_context *context, struct bytes name)
{
    struct prepared_statement *statement =
        statement_registry_find(&context->session->statements, name);
    if (!statement || !prepared_statement_has_description(statement))
        return STEP_RELAY;
    prepared_statement_refresh(statement, context->catalog);
    context->info = statement->info;
    if (context->info->kind == STATEMENT_KIND_OTHER)
        return STEP_RELAY;
    enum step step = context->info->kind == STATEMENT_KIND_READ
                         ? validate_description(context, statement)
                         : STEP_DONE;
    if (step != STEP_DONE)
        return step;
    statement->unobserved_batch = 0;
    buffer_add_bytes(context->out, buffer_bytes(&statement->description));
    return STEP_DONE;
}

enum step extended_query_handle_describe(struct message_context *context)
{
    char target;
    struct bytes name;
    if (!read_local_target(context, &target, &name))
        return STEP_RELAY;
    if (target == TARGET_STATEMENT)
        return describe_statement(context, name);
    if (!is_local_portal(context->session, name))
        return STEP_RELAY;
    portal_describe(&context->session->portal, context->out);
    return STEP_DONE;
}

enum step extended_query_handle_execute(struct message_context *context)
{
    struct session *session = context->session;
    struct portal *portal = &session->portal;
    struct bytes name;
    size_t row_limit;
    if (!wire_read_execute(context->message->body, &name, &row_limit) ||
        !is_local_portal(session, name))
        return STEP_RELAY;
    if (portal->state == PORTAL_ROWS) {
        portal_execute(portal, context->out, row_limit);
        deferred_transaction_advance(&session->transaction, PROGRESS_EXECUTED);
    } else {
        portal_set_state(portal, PORTAL_COMMAND_EXECUTED);
        context->info = portal->statement->info;
        local_command_record_statement(session, portal->statement);
        local_command_execute(context);
    }
    return STEP_DONE;
}

enum step extended_query_handle_close(struct message_context *context)
{
    struct session *session = context->session;
    char target;
    struct bytes name;
    if (!read_local_target(context, &target, &name))
        return STEP_RELAY;
    const struct prepared_statement *statement =
        statement_registry_find(&session->statements, name);
    if (target == TARGET_PORTAL && name.size == 0)
        portal_close(&session->portal);
    else if (name.size == 0)
        statement_registry_drop_unnamed_locally(&session->statements);
    else if (target == TARGET_STATEMENT && statement && statement->state == PREPARE_DEFERRED)
        statement_registry_remove(&session->statements, name);
    else
        return STEP_RELAY;
    wire_add_empty_message(context->out, PqMsg_CloseComplete);
    return STEP_DONE;
}
