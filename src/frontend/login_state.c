#include "frontend/login_state.h"

#include "base/log.h"
#include "base/memory.h"
#include "protocol/message_types.h"
#include "protocol/messages.h"

#include <assert.h>
#include <stdarg.h>
#include <stdio.h>

void login_set_state(struct login *login, enum login_state state)
{
    assert(!login_is_finished(login));
    login->state = state;
}

void login_send_auth_request(struct login *login, enum auth_request request, struct bytes data)
{
    struct buffer *out = &login->client->out;
    if (!login->has_sent_negotiation)
        startup_packet_write_negotiation(&login->startup, out);
    login->has_sent_negotiation = true;
    size_t length_offset = wire_begin_message(out, PqMsg_AuthenticationRequest);
    wire_add_u32(out, request);
    buffer_add_bytes(out, data);
    wire_end_message(out, length_offset);
}

bool login_attach_server(struct login *login, struct stream *server)
{
    login->server = server;
    server->notify = login->resume;
    server->owner = login;
    if (!server->tls || login->client->tls || socket_is_local(&login->peer) ||
        login_is_cancel_request(login))
        return true;
    /* A hostssl rule in pg_hba.conf must not admit a client whose traffic is in plaintext. */
    login_refuse(login, "28000",
                 login->settings->tls
                     ? "Connect with sslmode=require."
                     : "Set tls_certificate and tls_key in Seawall's configuration.",
                 "Seawall requires TLS from %s, since it reaches PostgreSQL over TLS",
                 socket_format_host(&login->peer).text);
    return false;
}

void login_accept(struct login *login)
{
    login_send_auth_request(login, AUTH_REQ_OK, bytes_from_string(""));
    login_set_state(login, LOGIN_ACCEPTED);
}

void login_close(struct login *login, const char *reason)
{
    log_info("%s: no login: %s", login->label, reason);
    login_set_state(login, LOGIN_CLOSED);
}

void login_refuse(struct login *login, const char *sqlstate, const char *hint, const char *format,
                  ...)
{
    char message[640];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    struct wire_error error = {
        .severity = "FATAL", .sqlstate = sqlstate, .message = message, .hint = hint};
    if (!login_is_cancel_request(login))
        wire_add_error(&login->client->out, &error);
    login_close(login, message);
}

static void send_password_error(struct login *login, const char *message)
{
    struct wire_error error = {
        .severity = "FATAL", .sqlstate = "28P01", .message = message, .routine = "auth_failed"};
    wire_add_error(&login->client->out, &error);
}

void login_refuse_password(struct login *login)
{
    char *message =
        memory_format("password authentication failed for user \"%s\"", login->startup.user);
    send_password_error(login, message);
    login_close(login, message);
    free(message);
}

void login_refuse_unreachable(struct login *login, const char *error)
{
    login_refuse(login, "08006", nullptr, "Seawall cannot reach PostgreSQL at %s", error);
}

void login_forward_error(struct login *login, struct bytes body)
{
    const char *message = wire_get_error_field(body, ERROR_FIELD_MESSAGE);
    /* PostgreSQL's source file and line would reveal that Seawall did not verify this role. */
    if (login->uses_credential_store &&
        strcmp(wire_get_error_field(body, ERROR_FIELD_SQLSTATE), "28P01") == 0)
        send_password_error(login, message);
    else
        wire_add_message(&login->client->out, PqMsg_ErrorResponse, body);
    char *reason = memory_format("PostgreSQL says: %s", message);
    login_close(login, reason);
    free(reason);
}

void login_report_role_login_failure(struct login *login, const struct role_login_result *result)
{
    if (result->error_body.size > 0)
        login_forward_error(login, result->error_body);
    else if (result->lacks_credentials)
        login_refuse_password(login);
    else if (result->is_unreachable)
        login_refuse_unreachable(login, result->error);
    else
        login_refuse(login, "08006", nullptr, "Seawall lost PostgreSQL during the login: %s",
                     result->error);
}
