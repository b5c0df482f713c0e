/* Generates the ReadyForQuery and the errors of locally handled messages, with the changes of state
 * that they imply. */
#pragma once

#include "proxy/session_state.h"

/* Sends ReadyForQuery, and ends the implicit transaction unless a BEGIN is deferred. */
void local_reply_finish_batch(struct session *session);
/* Fails `message`, the current one, as PostgreSQL would, and consumes it. */
void local_reply_send_error(struct session *session, const struct message *message,
                            const char *sqlstate, const char *text);
/* Fails the current message with query_canceled, and aborts the read that it waits for. */
void local_reply_cancel_message(struct session *session, const char *text);
