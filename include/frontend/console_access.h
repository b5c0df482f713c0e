/* Decides who may use the console. */
#pragma once

#include "frontend/login_state.h"

bool console_access_is_requested(const struct login *login);
/* Accepts root or the daemon's own user on a Unix socket. Returns false for any other peer. */
bool console_access_accept_local_admin(struct login *login);
/* Accepts or refuses a user whom PostgreSQL has authenticated, and closes the server stream. */
void console_access_authorize(struct login *login);
