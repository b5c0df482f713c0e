/* Handles the replies whose action is not REPLY_FORWARD. */
#pragma once

#include "proxy/session_state.h"

/* `reply` must be complete. Returns whether it is to be forwarded to the client even so. */
[[nodiscard]] bool internal_reply_handle(struct session *session,
                                         const struct outstanding_request *request,
                                         const struct message *reply);

/* Whether `reply` is the error of a cancel request or of statement_timeout. */
bool reply_is_cancellation(const struct message *reply);

/* Returns a complete message with its header. */
static inline struct bytes reply_get_bytes(const struct message *reply)
{
    return (struct bytes){reply->body.data - WIRE_HEADER_SIZE, reply->size};
}
