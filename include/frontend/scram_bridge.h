/*
 * Performs SCRAM with PostgreSQL in place of a client whose login PostgreSQL decides.
 *
 * SCRAM detects a relay between two TLS connections: the client either binds its proof to Seawall's
 * certificate or states that it supports channel binding, and PostgreSQL rejects both. So Seawall
 * first obtains PostgreSQL's salt. With a verifier for that salt it challenges the client itself,
 * and the client's proof yields the keys for PostgreSQL. Without one it asks for the password.
 *
 * An unknown role takes the same steps as a role with a verifier, with PostgreSQL's mock salt.
 */
#pragma once

#include "frontend/login_state.h"

/* Whether the certificates of the two connections prevent SCRAM from being relayed. */
bool scram_bridge_is_required(const struct login *login);
/* Answers PostgreSQL's list of `mechanisms` and returns true, unless the exchange is to be
 * relayed. */
bool scram_bridge_start(struct login *login, struct bytes mechanisms);
/* Handles an AuthenticationRequest while login->scram is set. */
void scram_bridge_handle_request(struct login *login, enum auth_request request, struct bytes data);
/* Handles the client's cleartext password message. */
void scram_bridge_handle_password(struct login *login, struct bytes body);
/* Continues from LOGIN_VERIFIED or LOGIN_WRONG_PASSWORD. */
void scram_bridge_send_proof(struct login *login);
/* Frees the state of the exchange. */
void scram_bridge_release(struct login *login);
