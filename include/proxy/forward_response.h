/* Relays what PostgreSQL sends to the client, and updates the session's state from it. */
#pragma once

#include "proxy/session_state.h"

/* Processes the server's input as far as possible. Returns true if it stopped because the client's
 * output buffer is full. */
bool forward_responses(struct session *session);
