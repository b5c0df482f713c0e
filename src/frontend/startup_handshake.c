#include "frontend/startup_handshake.h"

#include "base/memory.h"
#include "frontend/admission.h"
#include "frontend/console_access.h"
#include "postgres/connector.h"
#include "protocol/codec.h"

/* A process id and a secret. */
constexpr size_t MIN_CANCEL_KEY_SIZE = 4 + 1;
constexpr size_t MAX_CANCEL_KEY_SIZE = 4 + 256;

/* With sslnegotiation=direct the first bytes are a TLS handshake, which OpenSSL must read itself.
 */
static void on_first_byte(evutil_socket_t, short, void *argument)
{
    struct login *login = argument;
    stream_set_reading(login->client, true);
    SSL *tls = stream_peek_tls_handshake(login->client) ? login_settings_create_tls(login->settings)
                                                        : nullptr;
    if (tls)
        stream_start_tls(login->client, tls);
}

void startup_handshake_begin(struct login *login)
{
    stream_set_reading(login->client, false);
    login->first_byte_event = event_new(event_loop_get_base(login->loop), login->client->socket,
                                        EV_READ, on_first_byte, login);
    event_add(login->first_byte_event, nullptr);
}

static void handle_encryption_request(struct login *login, bool for_tls)
{
    struct stream *client = login->client;
    bool *has_requested = for_tls ? &login->has_requested_tls : &login->has_requested_gss;
    if (*has_requested || client->tls) {
        login_refuse(login, "08P01", nullptr, "encryption was requested twice");
        return;
    }
    *has_requested = true;
    bool is_accepted = for_tls && login->settings->tls && login->peer.socket.ss_family != AF_UNIX;
    if (is_accepted && buffer_size(&client->in) > 0) {
        login_refuse(login, "08P01", nullptr, "received unencrypted data after SSL request");
        return;
    }
    buffer_add_byte(&client->out, is_accepted ? 'S' : 'N');
    stream_flush(client);
    if (buffer_size(&client->out) > 0)
        login_close(login, "the client does not read");
    else if (is_accepted)
        stream_start_tls(client, login_settings_create_tls(login->settings));
}

static void handle_cancel_request(struct login *login, struct bytes packet)
{
    struct bytes key = bytes_skip(packet, STARTUP_HEADER_SIZE);
    if (!admission_allows_peer(login->settings->config, &login->peer)) {
        login_close(login, "a cancel request from an address that is not allowed");
    } else if (key.size < MIN_CANCEL_KEY_SIZE || key.size > MAX_CANCEL_KEY_SIZE) {
        login_close(login, "a malformed cancel request");
    } else {
        buffer_add_bytes(&login->cancel_request, packet);
        login_set_state(login, LOGIN_CONNECT_DUE);
    }
}

static void admit_client(struct login *login)
{
    login->is_console = console_access_is_requested(login);
    login->uses_credential_store =
        !login->startup.is_replication &&
        strcmp(login->startup.database, login->settings->server_options->database) == 0;
    if (login->is_console) {
        startup_packet_redirect(&login->startup, login->settings->server_options->database);
        if (console_access_accept_local_admin(login))
            return;
    }
    if (!admission_allows_peer(login->settings->config, &login->peer))
        login_refuse(login, "28000", "See allow and deny in Seawall's configuration.",
                     "Seawall does not accept connections from %s",
                     socket_format_host(&login->peer).text);
    else if (login->is_over_limit)
        login_refuse(login, "53300", "See max_clients in Seawall's configuration.",
                     "sorry, too many clients already");
    else
        login_set_state(login,
                        login->uses_credential_store ? LOGIN_REFRESH_DUE : LOGIN_CONNECT_DUE);
}

static void handle_startup_packet(struct login *login, uint32_t version, struct bytes pairs)
{
    if (version >> 16 != PROTOCOL_3_0 >> 16) {
        login_refuse(login, "0A000", nullptr,
                     "unsupported frontend protocol %u.%u: Seawall supports 3.0 to 3.2",
                     version >> 16, version & 0xffff);
        return;
    }
    const char *error = startup_packet_parse(&login->startup, version, pairs);
    if (error) {
        login_refuse(login, "08P01", nullptr, "%s", error);
        return;
    }
    free(login->label);
    login->label = memory_format("%s/%s@%s", login->startup.database, login->startup.user,
                                 socket_format_host(&login->peer).text);
    admit_client(login);
}

bool startup_handshake_read(struct login *login)
{
    struct buffer *in = &login->client->in;
    struct cursor cursor = cursor_from_bytes(buffer_bytes(in));
    size_t size = cursor_read_u32(&cursor);
    if (cursor.failed)
        return false;
    if (size < STARTUP_HEADER_SIZE || size > MAX_STARTUP_SIZE) {
        login_refuse(login, "08P01", nullptr, "invalid length of startup packet");
        return true;
    }
    if (buffer_size(in) < size)
        return false;
    struct bytes packet = {buffer_bytes(in).data, size};
    uint32_t code = cursor_read_u32(&cursor);
    if (code == NEGOTIATE_SSL_CODE || code == NEGOTIATE_GSS_CODE) {
        buffer_consume(in, size);
        handle_encryption_request(login, code == NEGOTIATE_SSL_CODE);
        return true;
    }
    if (code == CANCEL_REQUEST_CODE)
        handle_cancel_request(login, packet);
    else
        handle_startup_packet(login, code, bytes_skip(packet, STARTUP_HEADER_SIZE));
    buffer_consume(in, size);
    return true;
}
