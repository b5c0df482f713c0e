/*
 * I/O goes through a stream and hiredis only parses, so TLS and timeouts work the same with every
 * hiredis version. Redis replies in order, so one request queue and one timer for its oldest
 * request are enough.
 */
#include "redis/connection.h"

#include "base/clock.h"
#include "base/memory.h"
#include "net/socket.h"
#include "net/stream.h"

#include <assert.h>
#include <errno.h>
#include <openssl/ssl.h>
#include <stdio.h>

/* The connection fails when a reply is outstanding for this many timeouts, or after this many
 * consecutive timeouts. A single stall fails only the commands that were pending. */
constexpr int MAX_TIMEOUT_COUNT = 3;
constexpr size_t MAX_OUTPUT_SIZE = 64 * 1024 * 1024;

struct request {
    redis_callback *callback;
    void *argument;
    int64_t sent_at;
};

struct redis_connection {
    struct stream *stream; /* nullptr if there was never a socket */
    redisReader *reader;
    const struct redis_connection_handler *handler;
    void *owner;
    char error[160]; /* once set, the connection closes in this loop iteration */
    struct event *flush_event;

    /* An array of struct request, oldest first: timed out, awaiting a reply, then unsent. */
    struct buffer requests;
    size_t expired_count;
    size_t unsent_count;

    struct event *timer;
    int64_t timeout;
    int64_t timer_deadline; /* 0: not running */
    bool in_grace_period;   /* the deadline was extended because this loop was stalled */
    unsigned timeout_count; /* timeouts since the last reply that arrived in time */
};

static size_t count_requests(const struct redis_connection *connection)
{
    return buffer_size(&connection->requests) / sizeof(struct request);
}

static size_t count_sent_requests(const struct redis_connection *connection)
{
    return count_requests(connection) - connection->unsent_count;
}

static struct request *get_request(const struct redis_connection *connection, size_t index)
{
    return (struct request *)(connection->requests.data + connection->requests.start) + index;
}

static void complete_request(struct request request, const redisReply *reply)
{
    if (request.callback)
        request.callback(request.argument, reply);
}

bool redis_connection_has_failed(const struct redis_connection *connection)
{
    return connection->error[0] != '\0';
}

void redis_connection_fail(struct redis_connection *connection, const char *reason)
{
    if (redis_connection_has_failed(connection))
        return;
    snprintf(connection->error, sizeof connection->error, "%s", reason);
    event_active(connection->flush_event, EV_TIMEOUT, 0);
}

static void close_connection(struct redis_connection *connection)
{
    for (size_t i = connection->expired_count; i < count_requests(connection); i++)
        complete_request(*get_request(connection, i), nullptr);
    connection->handler->lost(connection->owner, connection->error);
    stream_free(connection->stream);
    redisReaderFree(connection->reader);
    event_free(connection->flush_event);
    event_free(connection->timer);
    buffer_free(&connection->requests);
    free(connection);
}

static void handle_reply(struct redis_connection *connection, const redisReply *reply)
{
    if (connection->handler->intercept(connection->owner, reply))
        return;
    if (count_sent_requests(connection) == 0) {
        redis_connection_fail(connection, "it sent more than was asked for");
        return;
    }
    struct request request = *get_request(connection, 0);
    buffer_consume(&connection->requests, sizeof request);
    if (connection->expired_count > 0) {
        connection->expired_count--;
    } else {
        connection->timeout_count = 0;
        complete_request(request, reply);
    }
}

static void on_stream(void *argument)
{
    struct redis_connection *connection = argument;
    struct stream *stream = connection->stream;
    struct bytes input = buffer_bytes(&stream->in);
    redisReaderFeed(connection->reader, input.data, input.size);
    buffer_clear(&stream->in);
    while (!redis_connection_has_failed(connection)) {
        void *reply = nullptr;
        if (redisReaderGetReply(connection->reader, &reply) != REDIS_OK)
            redis_connection_fail(connection, "what it sent is not Redis's protocol");
        if (!reply)
            break;
        handle_reply(connection, reply);
        freeReplyObject(reply);
    }
    if (stream->end_reason)
        redis_connection_fail(connection, stream->end_reason);
    stream_release_buffers(stream);
}

static void set_timer(struct redis_connection *connection, int64_t deadline, int64_t now)
{
    connection->timer_deadline = deadline;
    timer_set(connection->timer, deadline - now);
}

/* The time when the next command times out or the connection fails; 0 if no command is pending. */
static int64_t compute_next_deadline(const struct redis_connection *connection)
{
    if (count_sent_requests(connection) == 0)
        return 0;
    int64_t deadline =
        get_request(connection, 0)->sent_at + MAX_TIMEOUT_COUNT * connection->timeout;
    if (connection->expired_count == count_sent_requests(connection))
        return deadline;
    int64_t expiry =
        get_request(connection, connection->expired_count)->sent_at + connection->timeout;
    return expiry < deadline ? expiry : deadline;
}

/* A timer that would fire too early is not moved: on_timer finds nothing expired and sets it
 * again. */
static void update_timer(struct redis_connection *connection, int64_t now)
{
    int64_t deadline = compute_next_deadline(connection);
    if (deadline && (!connection->timer_deadline ||
                     (deadline < connection->timer_deadline && !connection->in_grace_period)))
        set_timer(connection, deadline, now);
}

static void on_flush(void *argument)
{
    struct redis_connection *connection = argument;
    if (redis_connection_has_failed(connection)) {
        close_connection(connection);
        return;
    }
    int64_t now = clock_now();
    for (; connection->unsent_count > 0; connection->unsent_count--)
        get_request(connection, count_sent_requests(connection))->sent_at = now;
    update_timer(connection, now);
    stream_flush(connection->stream);
    stream_release_buffers(connection->stream);
}

static void expire_requests(struct redis_connection *connection, int64_t now)
{
    size_t previous_expired_count = connection->expired_count;
    while (connection->expired_count < count_sent_requests(connection) &&
           get_request(connection, connection->expired_count)->sent_at + connection->timeout <= now)
        complete_request(*get_request(connection, connection->expired_count++), nullptr);
    /* Commands that time out in the same stall count as one timeout. */
    if (previous_expired_count == 0 && connection->expired_count > 0)
        connection->timeout_count++;
    if (connection->timeout_count >= MAX_TIMEOUT_COUNT ||
        get_request(connection, 0)->sent_at + MAX_TIMEOUT_COUNT * connection->timeout <= now)
        redis_connection_fail(connection, "it does not answer in time");
}

static void on_timer(void *argument)
{
    struct redis_connection *connection = argument;
    int64_t now = clock_now();
    int64_t deadline = compute_next_deadline(connection);
    bool is_due = deadline && deadline <= now;
    /* If this timer fired late, the loop was stalled and Redis may have been waiting for it to read
     * or write. The deadline is then extended once. */
    bool loop_was_stalled =
        now - connection->timer_deadline > connection->timeout / 4 + 4 * MILLISECOND;
    connection->in_grace_period = is_due && loop_was_stalled && !connection->in_grace_period;
    connection->timer_deadline = 0;
    if (connection->in_grace_period) {
        set_timer(connection, now + connection->timeout, now);
        return;
    }
    if (is_due)
        expire_requests(connection, now);
    update_timer(connection, clock_now());
}

struct redis_connection *
redis_connection_new(struct event_loop *loop, const struct socket_address *address, SSL *tls,
                     int64_t timeout, const struct redis_connection_handler *handler, void *owner)
{
    struct redis_connection *connection = memory_new(sizeof *connection);
    *connection = (struct redis_connection){.handler = handler, .owner = owner, .timeout = timeout};
    connection->flush_event = timer_new(loop, on_flush, connection);
    connection->timer = timer_new(loop, on_timer, connection);
    connection->reader = redisReaderCreate();
    assert(connection->reader);
    int socket = socket_connect(address);
    if (socket < 0) {
        redis_connection_fail(connection, strerror(errno));
        SSL_free(tls);
        return connection;
    }
    connection->stream = stream_new(loop, socket, on_stream, connection);
    if (tls)
        stream_start_tls(connection->stream, tls);
    return connection;
}

void redis_connection_send(struct redis_connection *connection, struct bytes command,
                           redis_callback *callback, void *argument)
{
    struct request request = {.callback = callback, .argument = argument};
    buffer_add(&connection->requests, &request, sizeof request);
    if (connection->unsent_count++ == 0)
        event_active(connection->flush_event, EV_TIMEOUT, 0);
    if (redis_connection_has_failed(connection))
        return;
    struct stream *stream = connection->stream;
    if (stream->blocked && buffer_size(&stream->out) > MAX_OUTPUT_SIZE) {
        redis_connection_fail(connection, "it does not keep up");
        return;
    }
    stream_prepare_output(stream);
    buffer_add_bytes(&stream->out, command);
}

void redis_connection_set_timeout(struct redis_connection *connection, int64_t timeout)
{
    connection->timeout = timeout;
    update_timer(connection, clock_now());
}
