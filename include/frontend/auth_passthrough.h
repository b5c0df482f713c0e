/* Relays authentication between the client and PostgreSQL, up to AuthenticationOk, and records what
 * an accepted login reveals in the credential store. */
#pragma once

#include "frontend/login_state.h"

/* Handles one message, and returns false if none is complete. */
bool auth_passthrough_read_server(struct login *login);
/* Relays the body of the client's password message. */
void auth_passthrough_handle_response(struct login *login, struct bytes body);
