#include "frontend/login.h"

#include "base/clock.h"
#include "base/log.h"
#include "base/memory.h"
#include "frontend/admission.h"
#include "frontend/auth_passthrough.h"
#include "frontend/client_challenge.h"
#include "frontend/local_login.h"
#include "frontend/login_state.h"
#include "frontend/scram_bridge.h"
#include "frontend/startup_handshake.h"
#include "invalidation/credential_poller.h"
#include "postgres/connector.h"
#include "protocol/message_types.h"

#include <sys/param.h>

/* The login timeout of a client that will be refused: long enough to send it the reason. */
constexpr int64_t REFUSAL_TIMEOUT = 5 * SECOND;
constexpr size_t MAX_READ_AHEAD = 128 * 1024;

static void advance_login(void *argument);

static void send_first_packet(struct login *login, struct stream *server)
{
    if (!login_attach_server(login, server))
        return;
    if (login_is_cancel_request(login)) {
        buffer_add_bytes(&server->out, buffer_bytes(&login->cancel_request));
        login_set_state(login, LOGIN_FORWARDING_CANCEL);
    } else {
        startup_packet_write(&login->startup, &server->out);
        login_set_state(login, LOGIN_AWAITING_FIRST_REPLY);
    }
}

static void on_connected(void *owner, struct stream *server, const char *error)
{
    struct login *login = owner;
    login->connector = nullptr;
    if (server)
        send_first_packet(login, server);
    else
        login_refuse_unreachable(login, error);
    advance_login(login);
}

static void connect_to_server(struct login *login)
{
    stream_free(login->server);
    login->server = nullptr;
    login_set_state(login, LOGIN_CONNECTING);
    login->connector = connector_start(login->loop, login->settings->server_options,
                                       login->use_fallback_sslmode, on_connected, login);
}

static void on_credentials_refreshed(void *owner)
{
    struct login *login = owner;
    login->refresh = nullptr;
    credential_store_get_role_status(login->database->credentials, login->startup.user,
                                     &login->role);
    if (!local_login_start(login))
        login_set_state(login, LOGIN_CONNECT_DUE);
    advance_login(login);
}

/* Without this, a role or password that was set just before the login could be unknown. */
static void refresh_credentials(struct login *login)
{
    login_set_state(login, LOGIN_REFRESHING);
    login->refresh = credential_refresh_start(login->database->invalidation->credential_poller,
                                              login->loop, on_credentials_refreshed, login);
}

static bool check_cancel_forwarded(struct login *login)
{
    if (!login->server->end_reason && buffer_size(&login->server->in) == 0)
        return false;
    log_debug("%s: forwarded a cancel request", login->label);
    login_set_state(login, LOGIN_CLOSED);
    return true;
}

/* Handles one message, and returns false if none is complete. */
static bool read_client_response(struct login *login)
{
    struct buffer *in = &login->client->in;
    struct message message;
    enum wire_peek_status status = authentication_peek_message(in, &message);
    if (status == WIRE_NO_HEADER || status == WIRE_PARTIAL)
        return false;
    if (status == WIRE_MALFORMED || message.type != PqMsg_PasswordMessage) {
        login_refuse(login, "08P01", nullptr, "expected a password response of at most 64 kB");
        return true;
    }
    login->has_sent_credentials = true;
    if (login->state == LOGIN_AWAITING_RESPONSE)
        auth_passthrough_handle_response(login, message.body);
    else if (login->state == LOGIN_AWAITING_PASSWORD)
        scram_bridge_handle_password(login, message.body);
    else
        client_challenge_handle_response(login, message.body);
    /* The buffer's memory is reused for other clients. */
    explicit_bzero(in->data + in->start, message.size);
    buffer_consume(in, message.size);
    return true;
}

static void continue_after_challenge(struct login *login)
{
    if (login->scram)
        scram_bridge_send_proof(login);
    else if (login->state == LOGIN_VERIFIED)
        local_login_connect(login);
    else
        login_refuse_password(login);
}

/* Returns whether the login made progress. */
static bool run_step(struct login *login)
{
    switch (login->state) {
    case LOGIN_READING_STARTUP:
        return startup_handshake_read(login);
    case LOGIN_REFRESH_DUE:
        refresh_credentials(login);
        return true;
    case LOGIN_CONNECT_DUE:
        connect_to_server(login);
        return true;
    case LOGIN_FORWARDING_CANCEL:
        return check_cancel_forwarded(login);
    case LOGIN_AWAITING_RESPONSE:
    case LOGIN_AWAITING_PASSWORD:
    case LOGIN_AWAITING_SASL_INITIAL_RESPONSE:
    case LOGIN_AWAITING_SASL_PROOF:
    case LOGIN_AWAITING_MD5_RESPONSE:
        /* PostgreSQL may time out, and the last GSSAPI challenge needs no response. */
        return read_client_response(login) ||
               (login->server && auth_passthrough_read_server(login));
    case LOGIN_AWAITING_FIRST_REPLY:
    case LOGIN_AWAITING_SERVER:
    case LOGIN_AWAITING_READY:
    case LOGIN_AWAITING_SCRAM_CHALLENGE:
    case LOGIN_CHECKING_PASSFILE:
    case LOGIN_DERIVING_KEYS:
    case LOGIN_AWAITING_SCRAM_FINAL:
    case LOGIN_AWAITING_REFUSAL:
        return auth_passthrough_read_server(login);
    case LOGIN_VERIFIED:
    case LOGIN_WRONG_PASSWORD:
        continue_after_challenge(login);
        return true;
    case LOGIN_REFRESHING:
    case LOGIN_CONNECTING:
    case LOGIN_ACCEPTED:
    case LOGIN_CLOSED:
        break;
    }
    return false;
}

/* Port probes, and psql before it prompts for a password, routinely disconnect, so this is logged
 * at debug level. A CancelRequest is forwarded even if its sender has disconnected. */
static void check_client_disconnect(struct login *login)
{
    const struct stream *client = login->client;
    if (!client->end_reason || login_is_finished(login) || login_is_cancel_request(login))
        return;
    bool tls_failed = client->tls && login->state == LOGIN_READING_STARTUP;
    log_write(tls_failed ? LOG_LEVEL_INFO : LOG_LEVEL_DEBUG, "%s: no login: %s%s", login->label,
              tls_failed ? "TLS: " : "", client->end_reason);
    login_set_state(login, LOGIN_CLOSED);
}

static void free_login(struct login *login)
{
    /* Reported only after PostgreSQL has acted on it. A session that was cancelled earlier could
     * send its next statement in time for PostgreSQL to cancel that one. */
    if (login_is_cancel_request(login))
        login->handler->on_cancel_request(
            login->owner, bytes_skip(buffer_bytes(&login->cancel_request), STARTUP_HEADER_SIZE));
    event_free(login->timeout_timer);
    event_free(login->first_byte_event);
    credential_refresh_cancel(login->refresh);
    scram_transcript_free(&login->transcript);
    connector_cancel(login->connector);
    role_login_cancel(login->role_login);
    scram_bridge_release(login);
    scram_server_free(&login->scram_server);
    stream_free(login->client);
    stream_free(login->server);
    startup_packet_free(&login->startup);
    buffer_free(&login->cancel_request);
    login_settings_release(login->settings);
    free(login->label);
    explicit_bzero(login, sizeof *login);
    free(login);
}

static struct login_result extract_result(struct login *login)
{
    struct login_result result = {
        .client = login->client,
        .server = login->server,
        .label = memory_copy_string(login->label),
        .database = memory_copy_string(login->startup.database),
        .is_replication = login->startup.is_replication,
        .peer = login->peer,
        .is_console = login->is_console,
        .is_console_admin = login->is_console_admin,
    };
    stream_set_reading(login->client, true);
    login->client = login->server = nullptr;
    return result;
}

/* Runs every step that is possible now. May free the login. */
static void advance_login(void *argument)
{
    struct login *login = argument;
    const struct login_handler *handler = login->handler;
    void *owner = login->owner;
    while (run_step(login))
        continue;
    check_client_disconnect(login);
    if (login->server)
        stream_flush(login->server);
    if (login->state == LOGIN_ACCEPTED) {
        struct login_result result = extract_result(login);
        free_login(login);
        handler->on_accepted(owner, &result);
        return;
    }
    stream_flush(login->client);
    if (login->state == LOGIN_CLOSED) {
        free_login(login);
        handler->on_closed(owner);
        return;
    }
    stream_set_reading(login->client, buffer_size(&login->client->in) < MAX_READ_AHEAD);
    stream_release_buffers(login->client);
    if (login->server)
        stream_release_buffers(login->server);
}

static void on_timeout(void *argument)
{
    struct login *login = argument;
    bool awaits_client =
        login->state == LOGIN_READING_STARTUP || login->state == LOGIN_AWAITING_RESPONSE ||
        login->state == LOGIN_AWAITING_PASSWORD ||
        login->state == LOGIN_AWAITING_SASL_INITIAL_RESPONSE ||
        login->state == LOGIN_AWAITING_SASL_PROOF || login->state == LOGIN_AWAITING_MD5_RESPONSE;
    login_refuse(login, awaits_client ? "57014" : "08006", nullptr,
                 "%s did not finish the login within Seawall's login_timeout",
                 awaits_client ? "the client" : "PostgreSQL");
    advance_login(login);
}

void login_start(struct event_loop *loop, const struct database *database,
                 const struct login_settings *settings, int socket, bool is_over_limit,
                 const struct login_handler *handler, void *owner)
{
    struct login *login = memory_new(sizeof *login);
    *login = (struct login){.loop = loop,
                            .database = database,
                            .handler = handler,
                            .owner = owner,
                            .resume = advance_login,
                            .is_over_limit = is_over_limit};
    login->settings = login_settings_retain(settings);
    login->peer = socket_setup_accepted(socket);
    login->label = memory_copy_string(socket_format_host(&login->peer).text);
    login->client = stream_new(loop, socket, advance_login, login);
    startup_handshake_begin(login);

    int64_t timeout = settings->config->login_timeout;
    bool is_admissible = !is_over_limit && admission_allows_peer(settings->config, &login->peer);
    login->timeout_timer = timer_new(loop, on_timeout, login);
    timer_set(login->timeout_timer, is_admissible ? timeout : MIN(timeout, REFUSAL_TIMEOUT));
}
