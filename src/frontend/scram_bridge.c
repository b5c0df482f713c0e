#include "frontend/scram_bridge.h"

#include "base/log.h"
#include "frontend/client_challenge.h"
#include "postgres/key_derivation.h"
#include "postgres/role_login.h"
#include "postgres/scram.h"
#include "protocol/message_types.h"
#include "protocol/messages.h"

#include <openssl/ssl.h>

bool scram_bridge_is_required(const struct login *login)
{
    if (!login->client->tls || !login->server->tls)
        return false;
    const X509 *server_certificate = SSL_get0_peer_certificate(login->server->tls);
    return !server_certificate ||
           X509_cmp(server_certificate, SSL_get_certificate(login->client->tls)) != 0;
}

static bool is_unknown_role(const struct role_status *role)
{
    return role->is_current && !role->exists;
}

/* Whether Seawall is to challenge the client itself, if it can. A passfile entry is used only if a
 * relay would fail, or would deny channel binding to a TLS client. */
static bool should_challenge_client(const struct login *login)
{
    const struct role_status *role = &login->role;
    bool is_relay_limited =
        scram_bridge_is_required(login) || (login->client->tls && !login->server->tls);
    bool has_verifier = is_unknown_role(role) ? role->has_any_scram_verifier
                                              : role->verifier_method == AUTH_METHOD_SCRAM;
    bool has_password =
        is_unknown_role(role) ? role->has_any_passfile_entry : role->has_passfile_entry;
    return !login->must_relay &&
           (is_relay_limited ? has_verifier || has_password : has_verifier && role->is_current);
}

bool scram_bridge_start(struct login *login, struct bytes mechanisms)
{
    if (!authentication_has_mechanism(mechanisms, SCRAM_MECHANISM) ||
        !(scram_bridge_is_required(login) || should_challenge_client(login)))
        return false;
    SSL *tls = login->server->tls;
    login->scram = scram_new(tls ? SSL_get0_peer_certificate(tls) : nullptr,
                             authentication_has_mechanism(mechanisms, SCRAM_PLUS_MECHANISM));
    scram_write_initial_response(login->scram, &login->server->out);
    login_set_state(login, LOGIN_AWAITING_SCRAM_CHALLENGE);
    return true;
}

void scram_bridge_release(struct login *login)
{
    key_derivation_cancel(login->derivation);
    stream_free(login->passfile_check_stream);
    scram_free(login->scram);
    login->derivation = nullptr;
    login->passfile_check_stream = nullptr;
    login->scram = nullptr;
}

static void continue_without_verifier(struct login *login)
{
    if (scram_bridge_is_required(login)) {
        login_send_auth_request(login, AUTH_REQ_PASSWORD, bytes_from_string(""));
        login_set_state(login, LOGIN_AWAITING_PASSWORD);
    } else {
        scram_bridge_release(login);
        login->must_relay = true;
        login_set_state(login, LOGIN_CONNECT_DUE);
    }
}

static void check_passfile_entry(struct login *login);

/* PostgreSQL sends a mock salt for an unknown role and for an expired password. Any other salt than
 * the verifier's means that the password has changed since the poll. */
static bool should_mock_exchange(const struct login *login)
{
    const struct role_status *role = &login->role;
    return role->is_current &&
           (!role->exists || role->is_expired ||
            (role->verifier_method == AUTH_METHOD_SCRAM && scram_bridge_is_required(login)));
}

static void challenge_client(struct login *login)
{
    if (!should_challenge_client(login)) {
        continue_without_verifier(login);
        return;
    }
    const struct scram_salt *salt = scram_get_salt(login->scram);
    struct scram_keys keys;
    enum scram_secret secret = credential_store_find_scram_secret(login->database->credentials,
                                                                  login->startup.user, salt, &keys);
    if (keys.verifier.salt.size > 0)
        client_challenge_start_scram(login, &keys.verifier);
    else if (should_mock_exchange(login))
        client_challenge_start_scram(login, &(struct scram_verifier){.salt = *salt});
    else if (secret == SCRAM_SECRET_PASSWORD && !login->has_checked_passfile)
        check_passfile_entry(login);
    else
        continue_without_verifier(login);
    explicit_bzero(&keys, sizeof keys);
}

/* Until its backend has exited, the check counts towards the role's CONNECTION LIMIT. */
static void on_check_stream_event(void *owner)
{
    struct login *login = owner;
    buffer_clear(&login->passfile_check_stream->in);
    if (!login->passfile_check_stream->end_reason)
        return;
    stream_free(login->passfile_check_stream);
    login->passfile_check_stream = nullptr;
    challenge_client(login);
    login->resume(login);
}

static void on_passfile_checked(void *owner, const struct role_login_result *result)
{
    struct login *login = owner;
    struct stream *stream = result->stream;
    login->role_login = nullptr;
    if (stream) {
        login->passfile_check_stream = stream;
        stream->notify = on_check_stream_event;
        stream->owner = login;
        wire_add_empty_message(&stream->out, PqMsg_Terminate);
        stream_flush(stream);
        on_check_stream_event(login);
        return;
    }
    if (result->lacks_credentials) {
        log_warning("%s: PostgreSQL rejects the role's password in the passfile %s", login->label,
                    login->settings->server_options->passfile);
        challenge_client(login);
    } else {
        login_report_role_login_failure(login, result);
    }
    login->resume(login);
}

/* An outdated entry would reject the new password, so a separate login tests the entry first, once
 * for each salt. It carries none of the unauthenticated client's other parameters. */
static void check_passfile_entry(struct login *login)
{
    struct startup_packet startup = {.negotiated_version = PROTOCOL_3_0,
                                     .user = login->startup.user};
    struct buffer packet = {};
    startup_packet_redirect(&startup, login->startup.database);
    startup_packet_write(&startup, &packet);
    login->has_checked_passfile = true;
    login_set_state(login, LOGIN_CHECKING_PASSFILE);
    login->role_login =
        role_login_start(login->loop, login->settings->server_options, login->database->credentials,
                         startup.user, buffer_bytes(&packet), on_passfile_checked, login);
    buffer_free(&startup.parameters);
    buffer_free(&packet);
}

/* After a wrong password `keys` is zeroed, so PostgreSQL logs the failure and reports it. */
void scram_bridge_send_proof(struct login *login)
{
    scram_write_proof(login->scram, &login->keys, &login->server->out);
    login_set_state(login, login->state == LOGIN_WRONG_PASSWORD ? LOGIN_AWAITING_REFUSAL
                                                                : LOGIN_AWAITING_SCRAM_FINAL);
}

static void on_keys_derived(void *owner, const struct scram_keys *keys)
{
    struct login *login = owner;
    login->derivation = nullptr;
    login->keys = *keys;
    scram_bridge_send_proof(login);
    login->resume(login);
}

void scram_bridge_handle_password(struct login *login, struct bytes body)
{
    struct bytes password;
    if (!wire_read_query(body, &password) || password.size == 0) {
        login_refuse(login, "28P01", nullptr, "empty or malformed password returned by client");
        return;
    }
    login_set_state(login, LOGIN_DERIVING_KEYS);
    login->derivation = key_derivation_start(login->loop, password.data,
                                             scram_get_salt(login->scram), on_keys_derived, login);
}

void scram_bridge_handle_request(struct login *login, enum auth_request request, struct bytes data)
{
    if (login->state == LOGIN_AWAITING_SCRAM_CHALLENGE && request == AUTH_REQ_SASL_CONT &&
        scram_read_challenge(login->scram, data)) {
        challenge_client(login);
    } else if (login->state == LOGIN_AWAITING_SCRAM_FINAL && request == AUTH_REQ_SASL_FIN &&
               scram_verify(login->scram, data)) {
        scram_bridge_release(login);
        login_set_state(login, LOGIN_AWAITING_SERVER);
    } else {
        login_refuse(login, "08P01", nullptr,
                     "the server behind Seawall did not prove that it knows the password");
    }
}
