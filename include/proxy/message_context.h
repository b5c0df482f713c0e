/* The state of one attempt to answer a client message locally, and the preconditions that all such
 * attempts share. */
#pragma once

#include "proxy/session_state.h"

struct message_context {
    struct session *session;
    const struct message *message;
    const struct catalog *catalog;
    struct buffer *out; /* the client's output */

    /* Filled in as the attempt proceeds. */
    struct statement_info *info;
    const struct cache_plan *plan;
    const struct entry *entry;
    enum relay_reason relay_reason;
};

static inline enum step message_context_relay(struct message_context *context,
                                              enum relay_reason reason)
{
    context->relay_reason = reason;
    return STEP_RELAY;
}

/* Counts the statement as answered locally. */
static inline void message_context_count_local(const struct message_context *context)
{
    context->session->local_count++;
    context->info->cached_count++;
}

/* Returns the client's input after the message, which must be complete. */
static inline struct bytes
message_context_get_following_input(const struct message_context *context)
{
    return bytes_skip(buffer_bytes(&context->session->client.stream->in), context->message->size);
}

/* Each returns STEP_DONE if its condition holds, STEP_WAIT if it will, and otherwise STEP_RELAY. */
enum step message_context_ensure_idle_server(struct message_context *context);
/* The server connection must be idle. */
enum step message_context_ensure_session_context(struct message_context *context);
