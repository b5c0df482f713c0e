/* Decides whether a client message can be answered without the server, and answers it if so.
 * Whatever is not positively understood is relayed. */
#pragma once

#include "proxy/session_state.h"

/* `message` is complete, or is too long to buffer. On STEP_DONE the caller discards it, and on
 * STEP_RELAY the caller forwards it. */
enum step local_handler_handle_message(struct session *session, const struct message *message);
