/* Challenges a client, and verifies its response against a verifier. The login then enters
 * LOGIN_VERIFIED or LOGIN_WRONG_PASSWORD, or is refused. */
#pragma once

#include "frontend/login_state.h"

void client_challenge_start_scram(struct login *login, const struct scram_verifier *verifier);
/* Uses login->role.md5_verifier. */
void client_challenge_start_md5(struct login *login);
/* Handles the body of a password message. */
void client_challenge_handle_response(struct login *login, struct bytes body);
