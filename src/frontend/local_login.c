#include "frontend/local_login.h"

#include "frontend/admission.h"
#include "frontend/client_challenge.h"
#include "postgres/role_login.h"

/* The first server version with protocol 3.2. */
constexpr int PROTOCOL_3_2_SERVER_VERSION = 180000;

static bool can_verify_locally(const struct login *login)
{
    const struct role_status *role = &login->role;
    return role->is_current && !role->is_barred && role->method != AUTH_METHOD_UNKNOWN &&
           role->method == role->verifier_method &&
           (login->client->tls ||
            !admission_requires_tls(login->settings->server_options->primary, &login->peer));
}

bool local_login_start(struct login *login)
{
    if (!can_verify_locally(login))
        return false;
    login->method = login->role.method;
    if (login->role.server_version < PROTOCOL_3_2_SERVER_VERSION)
        login->startup.negotiated_version = PROTOCOL_3_0;
    if (login->method == AUTH_METHOD_SCRAM)
        client_challenge_start_scram(login, &login->role.scram_verifier);
    else
        client_challenge_start_md5(login);
    return true;
}

/* pg_hba.conf has changed since the last poll. The client has not passed the new method. */
static void refuse_changed_method(struct login *login)
{
    credential_store_record_method(login->database->credentials, login->startup.user,
                                   AUTH_METHOD_UNKNOWN, login->role.configuration_hash);
    login_refuse(login, "28000", "Connect again.",
                 "PostgreSQL's authentication method for user \"%s\" has changed",
                 login->startup.user);
}

static void on_logged_in(void *owner, const struct role_login_result *result)
{
    struct login *login = owner;
    login->role_login = nullptr;
    if (result->method != AUTH_METHOD_UNKNOWN && result->method != login->method) {
        stream_free(result->stream);
        refuse_changed_method(login);
    } else if (!result->stream) {
        login_report_role_login_failure(login, result);
    } else if (login_attach_server(login, result->stream)) {
        login_accept(login);
    }
    login->resume(login);
}

void local_login_connect(struct login *login)
{
    struct credential_store *store = login->database->credentials;
    struct buffer packet = {};
    startup_packet_write(&login->startup, &packet);
    login_set_state(login, LOGIN_CONNECTING);
    login->role_login =
        role_login_start(login->loop, login->settings->server_options, store, login->startup.user,
                         buffer_bytes(&packet), on_logged_in, login);
    if (login->method == AUTH_METHOD_SCRAM)
        role_login_restrict_secret(login->role_login, &login->keys, nullptr);
    else
        role_login_restrict_secret(login->role_login, nullptr, &login->role.md5_verifier);
    buffer_free(&packet);
}
