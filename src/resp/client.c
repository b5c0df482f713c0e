#include "resp/client.h"

#include "base/log.h"
#include "base/memory.h"
#include "cache/prefetch.h"
#include "frontend/admission.h"
#include "net/buffer_pool.h"
#include "net/socket.h"
#include "net/stream.h"
#include "resp/client_state.h"
#include "resp/commands.h"
#include "resp/prefetch.h"

#include <sys/param.h>

/* How long a rejected or half-closed client has to read its remaining replies. */
constexpr int64_t CLOSE_TIMEOUT = 5 * SECOND;

constexpr size_t MAX_INPUT_SIZE_BEFORE_AUTH = 16 * 1024;
/* Many clients send a whole pipeline before they read any reply, so the input limit is
 * large. */
constexpr size_t MAX_INPUT_SIZE = 8 << 20;
/* No command is executed while this much output is unsent. */
constexpr size_t MAX_OUTPUT_SIZE = 128 * 1024;
/* The work that one client may do per loop iteration: bytes of replies, plus STEP_COST per
 * step. */
constexpr int ITERATION_BUDGET = 256 * 1024;
constexpr int STEP_COST = 128;

static size_t get_max_input_size(const struct resp_client *client)
{
    return client->authenticated ? MAX_INPUT_SIZE : MAX_INPUT_SIZE_BEFORE_AUTH;
}

static void close_client(struct resp_client *client)
{
    log_debug("Redis client %s: closed: %s", client->address, client->close_reason);
    cache_client_cancel(&client->cache_client);
    event_free(client->first_byte_event);
    event_free(client->deadline);
    event_free(client->resume_timer);
    stream_free(client->stream);
    login_settings_release(client->settings);
    buffer_pool_release(&client->mget_reply);
    worker_client_detach(&client->worker_client);
    free(client->command.arguments);
    free(client->name);
    free(client->address);
    free(client);
}

static void start_close_timeout(struct resp_client *client)
{
    if (!evtimer_pending(client->deadline, nullptr))
        timer_set(client->deadline, CLOSE_TIMEOUT);
}

static void reject_client(struct resp_client *client, const char *reason)
{
    log_info("Redis client %s: no login: %s", client->address, reason);
    resp_add_error(&client->stream->out, "ERR %s", reason);
    resp_client_begin_close(client, reason);
}

/* Runs when the first command arrives: any TLS handshake is complete, so the client can read an
 * error. */
static void check_admission(struct resp_client *client)
{
    if (!admission_allows_peer(client->settings->config, &client->peer))
        reject_client(client, "Seawall does not accept connections from this address");
    else if (!client->stream->tls &&
             admission_requires_tls(&client->cache_client.thread->database->invalidation->primary,
                                    &client->peer))
        reject_client(client, "Seawall requires TLS, since it reaches PostgreSQL over TLS");
    else if (client->exceeds_max_clients)
        reject_client(client, "max number of clients reached");
    login_settings_release(client->settings);
    client->settings = nullptr;
}

/* Returns whether client->command is complete. */
static bool parse_next_command(struct resp_client *client)
{
    struct buffer *out = &client->stream->out;
    enum resp_parse_status status =
        resp_parse_command(&client->command, &client->stream->in, get_max_input_size(client));
    if (status == RESP_COMPLETE)
        client->state = CLIENT_RUNNING;
    else if (status == RESP_MALFORMED)
        resp_add_error(out, "ERR Protocol error: %s", client->command.error);
    else if (status == RESP_TOO_LONG)
        resp_add_error(out, "ERR Protocol error: a command has at most %zu bytes%s",
                       get_max_input_size(client), client->authenticated ? "" : " before AUTH");
    if (status == RESP_MALFORMED || status == RESP_TOO_LONG)
        resp_client_begin_close(client, "a protocol error");
    return status == RESP_COMPLETE;
}

static void finish_command(struct resp_client *client)
{
    resp_consume_command(&client->command, &client->stream->in);
    client->spec = nullptr;
    client->processed_key_count = client->found_key_count = 0;
    if (client->mget_reply.data)
        buffer_pool_release(&client->mget_reply);
    if (client->state == CLIENT_RUNNING)
        client->state = CLIENT_PARSING;
}

/* Returns true if it stopped at ITERATION_BUDGET or MAX_OUTPUT_SIZE with a command ready to run. */
static bool execute_commands(struct resp_client *client)
{
    const struct buffer *out = &client->stream->out;
    size_t budget_end = buffer_size(out) + buffer_size(&client->mget_reply) + ITERATION_BUDGET;
    for (size_t step_cost = 0; client->state == CLIENT_RUNNING ||
                               (client->state == CLIENT_PARSING && parse_next_command(client));
         step_cost += STEP_COST) {
        if (buffer_size(out) >= MAX_OUTPUT_SIZE ||
            buffer_size(out) + buffer_size(&client->mget_reply) + step_cost >= budget_end)
            return true;
        if (client->command.count == 0 || resp_execute_step(client))
            finish_command(client);
        else if (client->state == CLIENT_AWAITING_CACHE &&
                 prefetch_should_start(&client->cache_client))
            resp_prefetch_keys(client);
    }
    return false;
}

static void check_close_conditions(struct resp_client *client)
{
    const struct stream *stream = client->stream;
    if (stream->end_reason && (client->state == CLIENT_PARSING || stream->write_error))
        resp_client_begin_close(client, stream->end_reason);
    else if (client->worker_client.worker->is_draining && client->state == CLIENT_PARSING &&
             buffer_size(&stream->in) == 0)
        resp_client_begin_close(client, "Seawall is stopping");
    if (stream->end_reason || client->state == CLIENT_CLOSING)
        start_close_timeout(client);
}

/* Executes commands, writes replies and applies flow control. It may free the client. */
static void process_client(void *owner)
{
    struct resp_client *client = owner;
    struct stream *stream = client->stream;
    if (buffer_size(&stream->in) != client->last_input_size)
        cache_client_record_input(&client->cache_client);
    stream_prepare_output(stream);
    if (client->settings && buffer_size(&stream->in) > 0)
        check_admission(client);
    cache_begin_read();
    bool has_more_work = execute_commands(client);
    cache_end_read(client->cache_client.thread);
    client->last_input_size = buffer_size(&stream->in);
    if (client->last_input_size == 0)
        cache_client_cancel_prefetches(&client->cache_client);
    stream_flush(stream);

    check_close_conditions(client);
    if (client->state == CLIENT_CLOSING && buffer_size(&stream->out) == 0) {
        close_client(client);
        return;
    }
    if (has_more_work && buffer_size(&stream->out) < MAX_OUTPUT_SIZE)
        timer_set(client->resume_timer, 0);
    stream_set_reading(stream, buffer_size(&stream->in) < get_max_input_size(client) ||
                                   client->state == CLIENT_PARSING);
    stream_release_buffers(stream);
}

static void on_cache_result(struct cache_client *cache_client)
{
    struct resp_client *client = CONTAINER_OF(cache_client, struct resp_client, cache_client);
    client->state = CLIENT_RUNNING;
    process_client(client);
}

static void on_deadline(void *owner)
{
    struct resp_client *client = owner;
    resp_client_begin_close(client,
                            client->authenticated ? "it left" : "no AUTH within login_timeout");
    close_client(client);
}

/* No command starts with the first byte of a TLS handshake, so one port accepts both. */
static void on_first_byte(evutil_socket_t, short, void *owner)
{
    struct resp_client *client = owner;
    stream_set_reading(client->stream, true);
    if (!stream_peek_tls_handshake(client->stream))
        return;
    SSL *tls = login_settings_create_tls(client->settings);
    if (tls) {
        stream_start_tls(client->stream, tls);
        return;
    }
    reject_client(client, "TLS needs tls_certificate in Seawall's configuration");
    process_client(client);
}

static void start_client(struct worker_client *worker_client)
{
    struct resp_client *client = CONTAINER_OF(worker_client, struct resp_client, worker_client);
    struct worker *worker = worker_client->worker;
    if (!worker->resp_state)
        worker->resp_state = key_lookup_new();
    client->key_lookup = worker->resp_state;
    client->peer = socket_setup_accepted(client->socket);
    client->address = memory_copy_string(socket_format_host(&client->peer).text);
    client->cache_client = (struct cache_client){worker->cache_context, on_cache_result,
                                                 .address = client->address, .cannot_relay = true};
    client->stream = stream_new(worker->loop, client->socket, process_client, client);
    stream_set_reading(client->stream, false);
    client->first_byte_event = event_new(event_loop_get_base(worker->loop), client->socket, EV_READ,
                                         on_first_byte, client);
    event_add(client->first_byte_event, nullptr);
    client->resume_timer = timer_new(worker->loop, process_client, client);
    client->deadline = timer_new(worker->loop, on_deadline, client);
    bool is_admitted = !client->exceeds_max_clients &&
                       admission_allows_peer(client->settings->config, &client->peer);
    timer_set(client->deadline,
              is_admitted ? client->login_timeout : MIN(client->login_timeout, CLOSE_TIMEOUT));
}

static void drain_client(struct worker_client *worker_client)
{
    process_client(CONTAINER_OF(worker_client, struct resp_client, worker_client));
}

void resp_client_accept(int socket, const struct resp_client_options *options)
{
    struct resp_client *client = memory_new(sizeof *client);
    *client = (struct resp_client){
        .worker_client = {.start = start_client, .drain = drain_client},
        .id = options->id,
        .password = options->password,
        .socket = socket,
        .exceeds_max_clients = options->exceeds_max_clients,
        .login_timeout = options->login_timeout,
        .settings = login_settings_retain(options->settings),
    };
    worker_pool_assign(options->worker_pool, &client->worker_client);
}
