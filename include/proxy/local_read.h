/* The steps that answer a SELECT from the cache, in either query protocol. */
#pragma once

#include "proxy/message_context.h"

/* Sets context->plan for context->info. STEP_DONE means that the cache may be consulted. */
enum step local_read_ensure_plan(struct message_context *context, bool has_non_ascii);
/* On STEP_DONE, sets context->entry. If the cache refuses the request, fails the message and
 * returns STEP_WAIT. */
enum step local_read_look_up(struct message_context *context, const struct request *request);

/* The same for the description of `statement` with these parameter types. */
enum step local_read_look_up_description(struct message_context *context,
                                         const struct prepared_statement *statement,
                                         struct bytes parameter_types);
/* Stores in `statement` the description that has just been looked up. */
void local_read_store_description(const struct message_context *context,
                                  struct prepared_statement *statement);
/* Sets context->plan, and checks that `statement` still has the result columns of its Parse. If it
 * does not, the message is relayed, so that PostgreSQL reports the error. */
enum step local_read_validate_statement(struct message_context *context,
                                        struct prepared_statement *statement);
