/* Answers BEGIN, COMMIT, ROLLBACK and DEALLOCATE locally, where the server need not know of them.
 * The command is context->info. */
#pragma once

#include "proxy/message_context.h"

/* Each sets session->current.deallocated_name, which the other functions and forward_request use.
 */
void local_command_record_sql(struct session *session, struct bytes normalized_sql);
void local_command_record_statement(struct session *session,
                                    const struct prepared_statement *statement);

/* Returns STEP_DONE if the command can be executed locally. */
enum step local_command_check(struct message_context *context);
/* Executes it and sends its CommandComplete. */
void local_command_execute(struct message_context *context);
