#include "postgres/role_login.h"

#include "base/memory.h"
#include "postgres/connector.h"
#include "postgres/key_derivation.h"
#include "postgres/scram.h"
#include "protocol/message_types.h"
#include "protocol/messages.h"

#include <openssl/ssl.h>

static constexpr char CHANNEL_BINDING_ERROR[] =
    "postgres has channel_binding=require, but the server does not offer SCRAM with channel binding";

enum role_login_state {
    ROLE_LOGIN_CONNECTING,
    ROLE_LOGIN_AWAITING_FIRST_REQUEST,
    ROLE_LOGIN_AWAITING_SCRAM_CHALLENGE,
    ROLE_LOGIN_DERIVING_KEYS,
    ROLE_LOGIN_AWAITING_SCRAM_FINAL,
    ROLE_LOGIN_AWAITING_OK,
    ROLE_LOGIN_SUCCEEDED,
    ROLE_LOGIN_FAILED,
};

struct role_login {
    enum role_login_state state;
    struct event_loop *loop;
    const struct server_options *options;
    struct credential_store *store;
    char *role;
    struct buffer startup_packet;
    role_login_callback *on_done;
    void *owner;

    struct connector *connector;
    bool use_fallback_sslmode;
    struct stream *stream;
    struct scram *scram;
    struct key_derivation *derivation;
    char *password; /* nullptr unless `keys` is derived from it */
    struct scram_keys keys;
    /* Unless it is AUTH_METHOD_UNKNOWN, only `keys` or `md5_verifier` may be used. */
    enum auth_method restricted_method;
    struct md5_hash md5_verifier;
    struct role_login_result result;
};

void role_login_cancel(struct role_login *login)
{
    if (!login)
        return;
    connector_cancel(login->connector);
    key_derivation_cancel(login->derivation);
    stream_free(login->stream);
    scram_free(login->scram);
    secret_free(login->password);
    explicit_bzero(&login->keys, sizeof login->keys);
    explicit_bzero(&login->md5_verifier, sizeof login->md5_verifier);
    buffer_free(&login->startup_packet);
    free(login->role);
    free(login);
}

static void finish_login(struct role_login *login)
{
    if (login->state == ROLE_LOGIN_SUCCEEDED) {
        login->result.stream = login->stream;
        login->stream = nullptr;
    }
    login->on_done(login->owner, &login->result);
    role_login_cancel(login);
}

static void fail_login(struct role_login *login, const char *error)
{
    login->result.error = error;
    login->state = ROLE_LOGIN_FAILED;
}

static void fail_without_credentials(struct role_login *login, const char *error)
{
    login->result.lacks_credentials = true;
    fail_login(login, error);
}

static void send_password(struct role_login *login, const char *password)
{
    struct buffer *out = &login->stream->out;
    wire_add_message(out, PqMsg_PasswordMessage, (struct bytes){password, strlen(password) + 1});
    stream_flush(login->stream);
    /* The buffer's memory is reused for other connections. */
    if (out->data && buffer_size(out) == 0)
        explicit_bzero(out->data, out->capacity);
    login->state = ROLE_LOGIN_AWAITING_OK;
}

static void answer_cleartext_request(struct role_login *login)
{
    char *password = credential_store_copy_password(login->store, login->role);
    if (password)
        send_password(login, password);
    else
        fail_without_credentials(login, "PostgreSQL asks for a cleartext password, and the "
                                        "passfile has no entry for the role");
    secret_free(password);
}

static void answer_md5_request(struct role_login *login, struct bytes salt)
{
    struct md5_hash response;
    bool has_verifier =
        login->restricted_method == AUTH_METHOD_MD5 ||
        credential_store_get_md5_verifier(login->store, login->role, &login->md5_verifier);
    if (has_verifier && md5_compute_response(&login->md5_verifier, salt, &response))
        send_password(login, response.text);
    else
        fail_without_credentials(login, "PostgreSQL asks for an md5 password, and Seawall has no "
                                        "verifier or passfile entry for the role");
}

/* The option protects the secrets that Seawall holds. A client chooses for its own. */
static bool requires_channel_binding(const struct role_login *login)
{
    return login->options->requires_channel_binding &&
           login->restricted_method == AUTH_METHOD_UNKNOWN;
}

static void start_scram(struct role_login *login, struct bytes mechanisms)
{
    SSL *tls = login->stream->tls;
    login->scram = scram_new(tls ? SSL_get0_peer_certificate(tls) : nullptr,
                             authentication_has_mechanism(mechanisms, SCRAM_PLUS_MECHANISM));
    if (requires_channel_binding(login) && !scram_uses_channel_binding(login->scram)) {
        fail_without_credentials(login, CHANNEL_BINDING_ERROR);
        return;
    }
    scram_write_initial_response(login->scram, &login->stream->out);
    stream_flush(login->stream);
    login->state = ROLE_LOGIN_AWAITING_SCRAM_CHALLENGE;
}

static void send_proof(struct role_login *login)
{
    scram_write_proof(login->scram, &login->keys, &login->stream->out);
    stream_flush(login->stream);
    login->state = ROLE_LOGIN_AWAITING_SCRAM_FINAL;
}

static void on_keys_derived(void *owner, const struct scram_keys *keys)
{
    struct role_login *login = owner;
    login->derivation = nullptr;
    login->keys = *keys;
    send_proof(login);
}

static void answer_scram_challenge(struct role_login *login)
{
    const struct scram_salt *salt = scram_get_salt(login->scram);
    enum scram_secret secret =
        login->restricted_method == AUTH_METHOD_SCRAM
            ? SCRAM_SECRET_KEYS
            : credential_store_find_scram_secret(login->store, login->role, salt, &login->keys);
    if (secret == SCRAM_SECRET_PASSWORD)
        login->password = credential_store_copy_password(login->store, login->role);
    if (secret == SCRAM_SECRET_KEYS) {
        send_proof(login);
    } else if (login->password) {
        login->derivation =
            key_derivation_start(login->loop, login->password, salt, on_keys_derived, login);
        login->state = ROLE_LOGIN_DERIVING_KEYS;
    } else {
        fail_without_credentials(login, "PostgreSQL asks for SCRAM, and Seawall has no key or "
                                        "valid passfile entry for the role's current password");
    }
}

static void record_scram_outcome(struct role_login *login, bool is_accepted)
{
    if (login->password)
        credential_store_record_password_check(login->store, login->role, login->password,
                                               &login->keys, is_accepted);
    else if (is_accepted && login->restricted_method == AUTH_METHOD_SCRAM)
        credential_store_record_keys(login->store, login->role, &login->keys);
    else if (!is_accepted)
        credential_store_discard_keys(login->store, login->role, &login->keys);
}

static void handle_first_request(struct role_login *login, enum auth_request request,
                                 struct bytes data)
{
    login->result.method = authentication_get_method(request);
    if (login->restricted_method != AUTH_METHOD_UNKNOWN &&
        login->restricted_method != login->result.method)
        fail_without_credentials(login,
                                 "PostgreSQL asks for another method than the client has passed");
    else if (requires_channel_binding(login) && request != AUTH_REQ_SASL)
        fail_without_credentials(login, CHANNEL_BINDING_ERROR);
    else if (request == AUTH_REQ_OK)
        login->state = ROLE_LOGIN_SUCCEEDED;
    else if (request == AUTH_REQ_PASSWORD)
        answer_cleartext_request(login);
    else if (request == AUTH_REQ_MD5 && data.size == MD5_SALT_SIZE)
        answer_md5_request(login, data);
    else if (request == AUTH_REQ_SASL && authentication_has_mechanism(data, SCRAM_MECHANISM))
        start_scram(login, data);
    else
        fail_without_credentials(login, "PostgreSQL asks for an authentication method other than "
                                        "SCRAM, md5 or a password");
}

static void handle_request(struct role_login *login, struct bytes body)
{
    struct cursor cursor = cursor_from_bytes(body);
    enum auth_request request = cursor_read_u32(&cursor);
    if (cursor.failed) {
        fail_login(login, "the server sent a malformed AuthenticationRequest");
    } else if (login->state == ROLE_LOGIN_AWAITING_FIRST_REQUEST) {
        handle_first_request(login, request, cursor.rest);
    } else if (login->state == ROLE_LOGIN_AWAITING_SCRAM_CHALLENGE &&
               request == AUTH_REQ_SASL_CONT && scram_read_challenge(login->scram, cursor.rest)) {
        answer_scram_challenge(login);
    } else if (login->state == ROLE_LOGIN_AWAITING_SCRAM_FINAL && request == AUTH_REQ_SASL_FIN &&
               scram_verify(login->scram, cursor.rest)) {
        record_scram_outcome(login, true);
        login->state = ROLE_LOGIN_AWAITING_OK;
    } else if (login->state == ROLE_LOGIN_AWAITING_OK && request == AUTH_REQ_OK) {
        login->state = ROLE_LOGIN_SUCCEEDED;
    } else {
        fail_login(login, "the server did not prove that it knows the password");
    }
}

static void connect_to_server(struct role_login *login);

static void handle_error(struct role_login *login, struct bytes body)
{
    const char *sqlstate = wire_get_error_field(body, ERROR_FIELD_SQLSTATE);
    if (login->state == ROLE_LOGIN_AWAITING_FIRST_REQUEST && !login->use_fallback_sslmode &&
        strcmp(sqlstate, "28000") == 0 &&
        connector_has_fallback_sslmode(login->options, login->stream)) {
        login->use_fallback_sslmode = true;
        connect_to_server(login);
        return;
    }
    /* The LDAP, PAM and RADIUS methods report a wrong password as 28000. */
    login->result.lacks_credentials =
        strcmp(sqlstate, "28P01") == 0 ||
        (login->state == ROLE_LOGIN_AWAITING_OK && strcmp(sqlstate, "28000") == 0);
    if (login->result.lacks_credentials && login->state == ROLE_LOGIN_AWAITING_SCRAM_FINAL)
        record_scram_outcome(login, false);
    login->result.error_body = body;
    fail_login(login, wire_get_error_field(body, ERROR_FIELD_MESSAGE));
}

/* Returns false if no message is complete. */
static bool read_message(struct role_login *login)
{
    struct message message;
    enum wire_peek_status status = authentication_peek_message(&login->stream->in, &message);
    if (status == WIRE_NO_HEADER || status == WIRE_PARTIAL) {
        if (login->stream->end_reason)
            fail_login(login, login->stream->end_reason);
        return false;
    }
    if (status == WIRE_COMPLETE && message.type == PqMsg_AuthenticationRequest)
        handle_request(login, message.body);
    else if (status == WIRE_COMPLETE && message.type == PqMsg_ErrorResponse)
        handle_error(login, message.body);
    else if (status == WIRE_MALFORMED || (message.type != PqMsg_NoticeResponse &&
                                          message.type != PqMsg_NegotiateProtocolVersion))
        fail_login(login, "the server broke the login protocol");
    if (login->stream && login->state != ROLE_LOGIN_FAILED)
        buffer_consume(&login->stream->in, message.size);
    return true;
}

static bool is_finished(const struct role_login *login)
{
    return login->state == ROLE_LOGIN_SUCCEEDED || login->state == ROLE_LOGIN_FAILED;
}

static void on_stream_event(void *owner)
{
    struct role_login *login = owner;
    while (login->stream && !is_finished(login) && read_message(login))
        continue;
    if (is_finished(login))
        finish_login(login);
}

static void on_connected(void *owner, struct stream *stream, const char *error)
{
    struct role_login *login = owner;
    login->connector = nullptr;
    if (!stream) {
        login->result.is_unreachable = true;
        fail_login(login, error);
        finish_login(login);
        return;
    }
    login->stream = stream;
    stream->notify = on_stream_event;
    stream->owner = login;
    login->state = ROLE_LOGIN_AWAITING_FIRST_REQUEST;
    buffer_add_bytes(&stream->out, buffer_bytes(&login->startup_packet));
    stream_flush(stream);
}

static void connect_to_server(struct role_login *login)
{
    stream_free(login->stream);
    login->stream = nullptr;
    login->state = ROLE_LOGIN_CONNECTING;
    login->connector = connector_start(login->loop, login->options, login->use_fallback_sslmode,
                                       on_connected, login);
}

struct role_login *role_login_start(struct event_loop *loop, const struct server_options *options,
                                    struct credential_store *store, const char *role,
                                    struct bytes startup_packet, role_login_callback *on_done,
                                    void *owner)
{
    struct role_login *login = memory_new(sizeof *login);
    *login = (struct role_login){.loop = loop,
                                 .options = options,
                                 .store = store,
                                 .role = memory_copy_string(role),
                                 .on_done = on_done,
                                 .owner = owner};
    buffer_add_bytes(&login->startup_packet, startup_packet);
    connect_to_server(login);
    return login;
}

void role_login_restrict_secret(struct role_login *login, const struct scram_keys *keys,
                                const struct md5_hash *md5_verifier)
{
    login->restricted_method = keys ? AUTH_METHOD_SCRAM : AUTH_METHOD_MD5;
    if (keys)
        login->keys = *keys;
    else
        login->md5_verifier = *md5_verifier;
}
