/* Answers a Query message locally. */
#pragma once

#include "proxy/message_context.h"

enum step simple_query_handle(struct message_context *context);
