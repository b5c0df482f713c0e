/*
 * A login that Seawall verifies before it connects to PostgreSQL. This requires a current verifier,
 * and that PostgreSQL has accepted the role with the same method under its current configuration.
 */
#pragma once

#include "frontend/login_state.h"

/* Challenges the client and returns true, unless PostgreSQL has to decide the login. */
bool local_login_start(struct login *login);
/* Logs in the server connection of a client that is in LOGIN_VERIFIED. */
void local_login_connect(struct login *login);
