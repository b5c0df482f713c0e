#include "postgres/connector.h"

#include "base/clock.h"
#include "base/memory.h"
#include "net/resolver.h"
#include "net/socket.h"
#include "net/tls.h"
#include "postgres/primary_address.h"
#include "protocol/codec.h"

#include <errno.h>
#include <stdio.h>
#include <unistd.h>

/* The timeout for an address that is not the last, if connect_timeout is not set. */
constexpr int64_t DEFAULT_ATTEMPT_TIMEOUT = 5 * SECOND;
constexpr int64_t BACKLOG_RETRY_DELAY = 20 * MILLISECOND;

struct connector {
    struct event_loop *loop;
    const struct server_options *server_options;
    bool use_fallback_sslmode;
    connector_callback *done;
    void *owner;

    size_t next_host;
    struct primary_address primary;
    const char *host_name; /* of the host being tried */
    struct dns_query *dns_query;
    struct socket_address *addresses;
    size_t address_count;
    size_t next_address;

    /* The attempt on one address. */
    struct socket_address address;
    bool requests_tls;
    struct event *connect_event; /* owns the socket until there is a stream */
    struct stream *stream;
    struct event *deadline;
    struct event *next_attempt_timer;
    char error[512];
};

static void close_attempt(struct connector *connector)
{
    if (connector->connect_event) {
        int socket = event_get_fd(connector->connect_event);
        event_free(connector->connect_event);
        close(socket);
    }
    stream_free(connector->stream);
    connector->connect_event = nullptr;
    connector->stream = nullptr;
    event_del(connector->deadline);
}

void connector_cancel(struct connector *connector)
{
    if (!connector)
        return;
    close_attempt(connector);
    dns_query_cancel(connector->dns_query);
    event_free(connector->deadline);
    event_free(connector->next_attempt_timer);
    free(connector->addresses);
    free(connector);
}

static void finish_connecting(struct connector *connector)
{
    struct stream *stream = connector->stream;
    connector->stream = nullptr;
    connector->done(connector->owner, stream, stream ? nullptr : connector->error);
    connector_cancel(connector);
}

static void record_failure(struct connector *connector, const char *address, const char *reason)
{
    snprintf(connector->error, sizeof connector->error, "%.256s: %s", address, reason);
    close_attempt(connector);
    timer_set(connector->next_attempt_timer, 0);
}

static void fail_attempt(struct connector *connector, const char *reason)
{
    record_failure(connector, socket_format_address(&connector->address).text, reason);
}

static void connect_socket(struct connector *connector);

static void on_handshake(void *argument)
{
    struct connector *connector = argument;
    const struct stream *stream = connector->stream;
    if (stream->handshaking)
        return;
    char reason[400];
    if (stream->end_reason && connector->server_options->sslmode == SSLMODE_PREFER) {
        close_attempt(connector);
        connector->requests_tls = false;
        connect_socket(connector);
    } else if (stream->end_reason) {
        snprintf(reason, sizeof reason, "TLS failed: %s", stream->end_reason);
        fail_attempt(connector, reason);
    } else if (connector->server_options->sslmode == SSLMODE_VERIFY_FULL &&
               !tls_certificate_matches_host(SSL_get0_peer_certificate(stream->tls),
                                             connector->host_name)) {
        snprintf(reason, sizeof reason, "its certificate is not for \"%.256s\"",
                 connector->host_name);
        fail_attempt(connector, reason);
    } else {
        finish_connecting(connector);
    }
}

/* Bytes after the one-byte response are rejected: they arrived in plaintext, and must not be
 * treated as encrypted. */
static void on_ssl_response(void *argument)
{
    struct connector *connector = argument;
    struct stream *stream = connector->stream;
    struct bytes response = buffer_bytes(&stream->in);
    bool is_accepted = bytes_equal_string(response, "S");
    if (stream->end_reason) {
        fail_attempt(connector, stream->end_reason);
    } else if (response.size == 0) {
        return;
    } else if (buffer_size(&stream->out) > 0 ||
               (!is_accepted && !bytes_equal_string(response, "N"))) {
        fail_attempt(connector, "it gave no valid answer to a request for TLS");
    } else if (is_accepted) {
        buffer_clear(&stream->in);
        stream->notify = on_handshake;
        const char *name = connector->server_options->sends_sni ? connector->host_name : nullptr;
        stream_start_tls(stream, tls_new_client(connector->server_options->tls, name));
    } else if (connector->server_options->sslmode >= SSLMODE_REQUIRE) {
        fail_attempt(connector, "it does not offer TLS, which sslmode requires");
    } else {
        buffer_clear(&stream->in);
        finish_connecting(connector);
    }
}

static void on_connected(evutil_socket_t socket, short, void *argument)
{
    struct connector *connector = argument;
    int error = 0;
    getsockopt(socket, SOL_SOCKET, SO_ERROR, &error, &(socklen_t){sizeof error});
    if (error) {
        fail_attempt(connector, strerror(error));
        return;
    }
    event_free(connector->connect_event);
    connector->connect_event = nullptr;
    connector->stream = stream_new(connector->loop, socket, on_ssl_response, connector);
    uid_t user_id;
    if (connector->server_options->requires_peer_user &&
        connector->address.socket.ss_family == AF_UNIX &&
        (!socket_get_peer_user(socket, &user_id) ||
         user_id != connector->server_options->peer_user_id)) {
        fail_attempt(connector, "it does not run as the user in requirepeer");
    } else if (connector->requests_tls) {
        wire_add_u32(&connector->stream->out, 8);
        wire_add_u32(&connector->stream->out, NEGOTIATE_SSL_CODE);
        stream_flush(connector->stream);
    } else {
        finish_connecting(connector);
    }
}

static void connect_socket(struct connector *connector)
{
    int socket = socket_connect(&connector->address);
    if (socket < 0 && errno == EAGAIN) {
        /* The Unix socket's backlog is full. No event signals free space, so retry on a timer. */
        connector->next_address--;
        timer_set(connector->next_attempt_timer, BACKLOG_RETRY_DELAY);
        return;
    }
    if (socket < 0) {
        fail_attempt(connector, strerror(errno));
        return;
    }
    connector->connect_event =
        event_new(event_loop_get_base(connector->loop), socket, EV_WRITE, on_connected, connector);
    event_add(connector->connect_event, nullptr);
    if (connector->server_options->connect_timeout)
        timer_set(connector->deadline, connector->server_options->connect_timeout);
    else if (connector->next_address < connector->address_count ||
             connector->next_host < connector->server_options->host_count)
        timer_set(connector->deadline, DEFAULT_ATTEMPT_TIMEOUT);
}

static void try_address(struct connector *connector)
{
    connector->address = connector->addresses[connector->next_address++];
    bool is_first_choice = connector->server_options->sslmode != SSLMODE_ALLOW;
    connector->requests_tls = connector->server_options->tls &&
                              connector->address.socket.ss_family != AF_UNIX &&
                              (connector->server_options->sslmode >= SSLMODE_REQUIRE ||
                               is_first_choice != connector->use_fallback_sslmode);
    connect_socket(connector);
}

static void on_resolved(void *owner, struct dns_result result)
{
    struct connector *connector = owner;
    connector->dns_query = nullptr;
    if (result.error) {
        record_failure(connector, connector->host_name, result.error);
        return;
    }
    for (size_t i = 0; i < result.count; i++)
        *ARRAY_PUSH(connector->addresses, connector->address_count) = result.addresses[i];
    free(result.addresses);
    try_address(connector);
}

static void try_host(struct connector *connector)
{
    const struct server_host *host = &connector->server_options->hosts[connector->next_host++];
    struct socket_address path;
    connector->host_name = host->name;
    if (!server_host_is_socket(host)) {
        uint16_t port = (uint16_t)strtoul(host->port, nullptr, 10);
        connector->dns_query =
            dns_query_start(connector->loop, host->address, port, on_resolved, connector);
    } else if (build_server_socket_address(host->address, host->port, &path)) {
        *ARRAY_PUSH(connector->addresses, connector->address_count) = path;
        try_address(connector);
    } else {
        record_failure(connector, host->address, "the socket's path is too long");
    }
}

static void start_next_attempt(void *argument)
{
    struct connector *connector = argument;
    if (connector->next_address < connector->address_count)
        try_address(connector);
    else if (connector->next_host < connector->server_options->host_count)
        try_host(connector);
    else
        finish_connecting(connector);
}

static void on_deadline(void *connector)
{
    fail_attempt(connector, "it does not answer");
}

struct connector *connector_start(struct event_loop *loop,
                                  const struct server_options *server_options,
                                  bool use_fallback_sslmode, connector_callback *done, void *owner)
{
    struct connector *connector = memory_new(sizeof *connector);
    *connector = (struct connector){.loop = loop,
                                    .server_options = server_options,
                                    .use_fallback_sslmode = use_fallback_sslmode,
                                    .done = done,
                                    .owner = owner};
    connector->deadline = timer_new(loop, on_deadline, connector);
    connector->next_attempt_timer = timer_new(loop, start_next_attempt, connector);
    if (primary_tracker_get(server_options->primary, &connector->primary)) {
        *ARRAY_PUSH(connector->addresses, connector->address_count) = connector->primary.address;
        connector->host_name = connector->primary.host;
        connector->next_host = server_options->host_count;
    }
    event_active(connector->next_attempt_timer, EV_TIMEOUT, 0);
    return connector;
}

bool connector_has_fallback_sslmode(const struct server_options *server_options,
                                    const struct stream *stream)
{
    return server_options->tls &&
           server_options->sslmode == (stream->tls ? SSLMODE_PREFER : SSLMODE_ALLOW);
}
