/* Relays a client's message to PostgreSQL, after any requests that must be injected before it. */
#pragma once

#include "proxy/session_state.h"

/* Either consumes `message`, or makes the session wait and must then be called again. */
void forward_request(struct session *session, const struct message *message);
