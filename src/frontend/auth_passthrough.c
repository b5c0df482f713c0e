#include "frontend/auth_passthrough.h"

#include "frontend/console_access.h"
#include "frontend/scram_bridge.h"
#include "postgres/connector.h"
#include "protocol/message_types.h"
#include "protocol/messages.h"

static void report_protocol_violation(struct login *login)
{
    login_refuse(login, "08P01", nullptr, "the server behind Seawall broke the login protocol");
}

static void relay_mechanisms_without_binding(struct login *login, struct bytes mechanisms)
{
    struct buffer filtered = {0};
    struct cursor cursor = cursor_from_bytes(mechanisms);
    for (struct bytes name; (name = cursor_read_string(&cursor)).size > 0;) {
        if (!bytes_equal_string(name, SCRAM_PLUS_MECHANISM))
            wire_add_string(&filtered, name.data);
    }
    buffer_add_byte(&filtered, '\0');
    login_send_auth_request(login, AUTH_REQ_SASL, buffer_bytes(&filtered));
    buffer_free(&filtered);
}

static void handle_sasl_mechanisms(struct login *login, struct bytes mechanisms)
{
    if (scram_bridge_start(login, mechanisms))
        return;
    login_set_state(login, LOGIN_AWAITING_RESPONSE);
    if (login->client->tls && login->server->tls && !scram_bridge_is_required(login))
        login_send_auth_request(login, AUTH_REQ_SASL, mechanisms);
    else
        relay_mechanisms_without_binding(login, mechanisms);
}

static void record_credentials(const struct login *login)
{
    struct credential_store *store = login->database->credentials;
    const char *role = login->startup.user;
    const struct scram_transcript *transcript = &login->transcript;
    credential_store_record_method(store, role, login->method, login->role.configuration_hash);
    if (login->has_relayed_proof)
        credential_store_record_proof(store, role, &transcript->salt,
                                      buffer_bytes(&transcript->auth_message), transcript->proof);
    else if (login->method == AUTH_METHOD_SCRAM && login->keys.verifier.salt.size > 0)
        credential_store_record_keys(store, role, &login->keys);
}

static void handle_authentication_ok(struct login *login)
{
    if (login->uses_credential_store)
        record_credentials(login);
    if (!login->has_sent_credentials && !login->settings->config->allow_trust)
        login_refuse(login, "28000",
                     "PostgreSQL sees Seawall's address and user, not the client's. Require a "
                     "password in pg_hba.conf, or set allow_trust = on in Seawall's conf.",
                     "Seawall refuses a login for which PostgreSQL asked no password");
    else if (login->is_console)
        login_set_state(login, LOGIN_AWAITING_READY);
    else
        login_accept(login);
}

static void handle_auth_request(struct login *login, struct bytes body)
{
    struct cursor cursor = cursor_from_bytes(body);
    uint32_t kind = cursor_read_u32(&cursor);
    if (login->state == LOGIN_AWAITING_FIRST_REPLY)
        login->method = authentication_get_method(kind);
    if (cursor.failed || login->state == LOGIN_AWAITING_READY) {
        report_protocol_violation(login);
    } else if (login->scram) {
        scram_bridge_handle_request(login, kind, cursor.rest);
    } else if (kind == AUTH_REQ_OK) {
        handle_authentication_ok(login);
    } else if (kind == AUTH_REQ_SASL) {
        handle_sasl_mechanisms(login, cursor.rest);
    } else {
        if (kind == AUTH_REQ_SASL_CONT)
            scram_transcript_add_challenge(&login->transcript, cursor.rest);
        login_send_auth_request(login, kind, cursor.rest);
        login_set_state(login, kind == AUTH_REQ_SASL_FIN ? LOGIN_AWAITING_SERVER
                                                         : LOGIN_AWAITING_RESPONSE);
    }
}

static void handle_error(struct login *login, struct bytes body)
{
    if (login->state == LOGIN_AWAITING_FIRST_REPLY && !login->use_fallback_sslmode &&
        strcmp(wire_get_error_field(body, ERROR_FIELD_SQLSTATE), "28000") == 0 &&
        connector_has_fallback_sslmode(login->settings->server_options, login->server)) {
        login->use_fallback_sslmode = true;
        login_set_state(login, LOGIN_CONNECT_DUE);
        return;
    }
    login_forward_error(login, body);
}

static void handle_version_negotiation(struct login *login, struct bytes body)
{
    struct cursor cursor = cursor_from_bytes(body);
    uint32_t newest = PROTOCOL_3_0 | (cursor_read_u32(&cursor) & 0xffff);
    if (newest < login->startup.negotiated_version)
        login->startup.negotiated_version = newest;
}

static void handle_server_message(struct login *login, const struct message *message)
{
    if (message->type == PqMsg_AuthenticationRequest)
        handle_auth_request(login, message->body);
    else if (message->type == PqMsg_ErrorResponse)
        handle_error(login, message->body);
    else if (message->type == PqMsg_NegotiateProtocolVersion &&
             login->state == LOGIN_AWAITING_FIRST_REPLY)
        handle_version_negotiation(login, message->body);
    else if (message->type == PqMsg_ReadyForQuery && login->state == LOGIN_AWAITING_READY)
        console_access_authorize(login);
    else if (message->type != PqMsg_NoticeResponse && login->state != LOGIN_AWAITING_READY)
        report_protocol_violation(login);
}

bool auth_passthrough_read_server(struct login *login)
{
    struct message message;
    enum wire_peek_status found = authentication_peek_message(&login->server->in, &message);
    if (found == WIRE_COMPLETE) {
        handle_server_message(login, &message);
        if (login->server)
            buffer_consume(&login->server->in, message.size);
    } else if (found == WIRE_MALFORMED) {
        report_protocol_violation(login);
    } else if (login->server->end_reason) {
        login_refuse(login, "08006", nullptr, "Seawall lost PostgreSQL during the login: %s",
                     login->server->end_reason);
    } else {
        return false;
    }
    return true;
}

void auth_passthrough_handle_response(struct login *login, struct bytes body)
{
    if (scram_transcript_has_challenge(&login->transcript))
        login->has_relayed_proof = scram_transcript_add_client_final(&login->transcript, body);
    else if (login->method == AUTH_METHOD_SCRAM)
        scram_transcript_add_initial_response(&login->transcript, body);
    wire_add_message(&login->server->out, PqMsg_PasswordMessage, body);
    login_set_state(login, LOGIN_AWAITING_SERVER);
}
