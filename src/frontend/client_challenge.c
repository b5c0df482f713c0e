#include "frontend/client_challenge.h"

#include <assert.h>
#include <openssl/rand.h>
#include <openssl/ssl.h>

void client_challenge_start_scram(struct login *login, const struct scram_verifier *verifier)
{
    SSL *tls = login->client->tls;
    struct buffer mechanisms = {};
    scram_server_start(&login->scram_server, verifier, tls ? SSL_get_certificate(tls) : nullptr,
                       &mechanisms);
    login_send_auth_request(login, AUTH_REQ_SASL, buffer_bytes(&mechanisms));
    buffer_free(&mechanisms);
    login_set_state(login, LOGIN_AWAITING_SASL_INITIAL_RESPONSE);
}

void client_challenge_start_md5(struct login *login)
{
    int status = RAND_bytes((unsigned char *)login->md5_salt, MD5_SALT_SIZE);
    assert(status == 1);
    login_send_auth_request(login, AUTH_REQ_MD5, (struct bytes){login->md5_salt, MD5_SALT_SIZE});
    login_set_state(login, LOGIN_AWAITING_MD5_RESPONSE);
}

static void handle_md5_response(struct login *login, struct bytes body)
{
    struct md5_hash expected;
    bool is_valid =
        md5_compute_response(&login->role.md5_verifier,
                             (struct bytes){login->md5_salt, MD5_SALT_SIZE}, &expected) &&
        body.size == sizeof expected.text &&
        CRYPTO_memcmp(body.data, expected.text, body.size) == 0;
    login_set_state(login, is_valid ? LOGIN_VERIFIED : LOGIN_WRONG_PASSWORD);
}

/* The SQLSTATEs and messages are PostgreSQL's. */
static void handle_scram_failure(struct login *login, enum scram_outcome outcome)
{
    if (outcome == SCRAM_OUTCOME_WRONG_PASSWORD)
        login_set_state(login, LOGIN_WRONG_PASSWORD);
    else if (outcome == SCRAM_OUTCOME_DOWNGRADED)
        login_refuse(login, "28000", nullptr, "SCRAM channel binding negotiation error");
    else if (outcome == SCRAM_OUTCOME_WRONG_CHANNEL)
        login_refuse(login, "28000", nullptr, "SCRAM channel binding check failed");
    else
        login_refuse(login, "08P01", nullptr, "malformed SCRAM message");
}

static void handle_initial_response(struct login *login, struct bytes body)
{
    struct buffer nonce = {}, challenge = {};
    scram_add_nonce(&nonce);
    enum scram_outcome outcome = scram_server_read_initial_response(
        &login->scram_server, body, buffer_bytes(&nonce), &challenge);
    if (outcome == SCRAM_OUTCOME_OK) {
        login_send_auth_request(login, AUTH_REQ_SASL_CONT, buffer_bytes(&challenge));
        login_set_state(login, LOGIN_AWAITING_SASL_PROOF);
    } else {
        handle_scram_failure(login, outcome);
    }
    buffer_free(&nonce);
    buffer_free(&challenge);
}

static void handle_proof(struct login *login, struct bytes body)
{
    struct buffer server_final = {};
    enum scram_outcome outcome =
        scram_server_read_proof(&login->scram_server, body, &login->keys, &server_final);
    if (outcome == SCRAM_OUTCOME_OK) {
        login_send_auth_request(login, AUTH_REQ_SASL_FIN, buffer_bytes(&server_final));
        login_set_state(login, LOGIN_VERIFIED);
    } else {
        handle_scram_failure(login, outcome);
    }
    buffer_free(&server_final);
}

void client_challenge_handle_response(struct login *login, struct bytes body)
{
    if (login->state == LOGIN_AWAITING_MD5_RESPONSE)
        handle_md5_response(login, body);
    else if (login->state == LOGIN_AWAITING_SASL_INITIAL_RESPONSE)
        handle_initial_response(login, body);
    else
        handle_proof(login, body);
}
