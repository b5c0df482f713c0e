/* Handles what a client sends before PostgreSQL is involved: a TLS handshake, SSLRequest,
 * GSSENCRequest, and then a startup packet or a CancelRequest. */
#pragma once

#include "frontend/login_state.h"

/* Pauses reading until the first byte shows whether the client starts with a TLS handshake. */
void startup_handshake_begin(struct login *login);
/* Handles one packet. Returns false if none is complete. */
bool startup_handshake_read(struct login *login);
