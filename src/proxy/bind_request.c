#include "proxy/bind_request.h"

#include "cache/prefetch.h"
#include "protocol/message_types.h"

/* Describe, Execute, Flush or Sync, and Parse. */
constexpr size_t MAX_MESSAGES_BETWEEN_BINDS = 4;

bool bind_request_build(struct request *request, const struct prepared_statement *statement,
                        const struct cache_plan *plan, const struct wire_bind *bind)
{
    *request = (struct request){
        .kind = REQUEST_BIND,
        .plan = plan,
        .arguments = {buffer_bytes(&statement->literals),
                      prepared_statement_get_parameter_types(statement), bind->parameter_formats,
                      bind->parameters},
        .result_formats = bind->result_formats,
        .columns = prepared_statement_get_columns(statement),
    };
    struct cursor columns = cursor_from_bytes(request->columns);
    return bind->parameter_count == arguments_count_types(&request->arguments) &&
           wire_formats_are_valid(bind->parameter_formats, bind->parameter_count) &&
           wire_formats_are_valid(bind->result_formats, cursor_read_u16(&columns));
}

/* Whether `message` can neither write nor change what a later Bind means. */
static bool is_skippable(const struct message *message, const struct prepared_statement *current)
{
    if (message->type == PqMsg_Parse)
        return bytes_equal(message->body, buffer_bytes(&current->body));
    return message->type == PqMsg_Describe || message->type == PqMsg_Execute ||
           message->type == PqMsg_Flush || message->type == PqMsg_Sync;
}

/* Advances `input` past the next Bind and returns its statement, or returns nullptr. */
static struct prepared_statement *read_next_bind(struct session *session,
                                                 const struct prepared_statement *current,
                                                 struct bytes *input, struct wire_bind *bind)
{
    struct message message;
    for (size_t i = 0;
         i <= MAX_MESSAGES_BETWEEN_BINDS && wire_peek(*input, &message) == WIRE_COMPLETE; i++) {
        *input = bytes_skip(*input, message.size);
        if (message.type == PqMsg_Bind && wire_read_bind(message.body, bind) &&
            bind->portal.size == 0)
            return statement_registry_find(&session->statements, bind->statement);
        if (!is_skippable(&message, current))
            break;
    }
    return nullptr;
}

/* Returns nullptr unless `statement` is a cacheable read whose description is valid for its plan.
 */
static const struct cache_plan *find_validated_plan(struct session *session,
                                                    struct prepared_statement *statement,
                                                    const struct catalog *catalog)
{
    prepared_statement_refresh(statement, catalog);
    if (prepared_statement_get_kind(statement) != STATEMENT_KIND_READ ||
        !prepared_statement_has_description(statement))
        return nullptr;
    const struct cache_plan *plan =
        statement_cache_get_plan(&statement->workspace->statement_cache, statement->info,
                                 session->context_tracker.context, catalog);
    return plan->reason == RELAY_NONE && digest_equal(&statement->validated_plan, &plan->digest)
               ? plan
               : nullptr;
}

void bind_request_prefetch(struct session *session, const struct prepared_statement *current,
                           struct bytes input, const struct catalog *catalog)
{
    struct wire_bind bind;
    struct prepared_statement *statement;
    while ((statement = read_next_bind(session, current, &input, &bind))) {
        const struct cache_plan *plan = find_validated_plan(session, statement, catalog);
        struct request request;
        if (!plan || !bind_request_build(&request, statement, plan, &bind) ||
            !prefetch_read(&session->cache_client, &request))
            return;
    }
}
