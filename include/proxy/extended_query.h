/* Answers the messages of the extended query protocol locally. */
#pragma once

#include "proxy/message_context.h"

/* The statement of the Parse is session->current.statement. */
enum step extended_query_handle_parse(struct message_context *context);
enum step extended_query_handle_bind(struct message_context *context);
enum step extended_query_handle_describe(struct message_context *context);
enum step extended_query_handle_execute(struct message_context *context);
enum step extended_query_handle_close(struct message_context *context);
