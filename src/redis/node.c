#include "redis/node.h"

#include "base/backoff.h"
#include "base/clock.h"
#include "base/hash.h"
#include "base/log.h"
#include "base/memory.h"
#include "net/resolver.h"
#include "redis/connection.h"
#include "redis/protocol.h"
#include "redis/tls.h"

#include <stdio.h>
#include <sys/param.h>

constexpr int64_t MIN_RETRY_DELAY = 50 * MILLISECOND;
constexpr int64_t MAX_RETRY_DELAY = 2 * SECOND;
constexpr int64_t LOGIN_TIMEOUT = 1 * SECOND;
/* A connection that fails sooner than this does not reset the backoff. */
constexpr int64_t MIN_STABLE_DURATION = 5 * SECOND;
/* The heartbeat detects a dead server before a read does, and prevents Redis's idle timeout. */
constexpr int64_t HEARTBEAT_INTERVAL = 1 * SECOND;
constexpr int64_t WARNING_INTERVAL = 60 * SECOND;

enum node_state {
    NODE_WAITING_TO_RETRY,
    NODE_RESOLVING,
    NODE_LOGGING_IN,
    NODE_READY,
    NODE_CLOSED,
};

struct redis_node {
    const struct redis_options *options;
    struct redis_endpoint endpoint;
    char *name; /* for the log */
    const struct redis_node_handler *handler;
    void *owner;
    enum node_state state;

    struct dns_query *dns_query;
    struct dns_result resolved;
    size_t next_address;
    struct redis_connection *connection;
    struct event *timer; /* the next attempt, the next heartbeat, or freeing a closed node */
    int64_t ready_since;
    struct backoff backoff;

    bool outage_logged;
    bool login_error_logged; /* a login error is logged once per outage, besides the outage */
    int64_t next_warning_at;
};

static void schedule_retry(struct redis_node *node, const char *reason)
{
    if (!node->outage_logged && node->options->log_label)
        log_warning("%s is unavailable: %s", node->name, reason);
    node->outage_logged = true;
    bool was_ready = node->state == NODE_READY;
    if (was_ready && clock_now() - node->ready_since >= MIN_STABLE_DURATION)
        backoff_reset(&node->backoff);
    node->state = NODE_WAITING_TO_RETRY;
    int64_t half_delay = backoff_next(&node->backoff) / 2;
    timer_set(node->timer, half_delay + (int64_t)random_below(half_delay));
    if (was_ready)
        node->handler->changed(node->owner);
}

static void on_lost(void *owner, const char *reason)
{
    struct redis_node *node = owner;
    node->connection = nullptr;
    if (node->state == NODE_READY)
        node->next_address = node->resolved.count;
    if (node->state == NODE_CLOSED || node->next_address < node->resolved.count)
        timer_set(node->timer, 0);
    else
        schedule_retry(node, reason);
}

/* The length of `error` up to its first quote. Some errors quote the command's arguments, which may
 * be a password or a key. */
static int measure_loggable_prefix(const char *error)
{
    return (int)MIN(strcspn(error, "'`\""), 120);
}

static void log_error_reply(struct redis_node *node, const redisReply *reply)
{
    bool is_redirect = redis_reply_is_error(reply, "MOVED") || redis_reply_is_error(reply, "ASK") ||
                       redis_reply_is_error(reply, "TRYAGAIN");
    if (is_redirect || clock_now() < node->next_warning_at)
        return;
    node->next_warning_at = clock_now() + WARNING_INTERVAL;
    log_warning("%s refuses commands: %.*s", node->name, measure_loggable_prefix(reply->str),
                reply->str);
}

static bool intercept_reply(void *owner, const redisReply *reply)
{
    struct redis_node *node = owner;
    if (node->state != NODE_READY)
        return false;
    if (reply->type == REDIS_REPLY_ERROR && !node->options->expects_errors)
        log_error_reply(node, reply);
    return node->handler->intercept && node->handler->intercept(node->owner, reply);
}

/* Returns whether the login step `command` succeeded. Fails the connection otherwise. */
static bool check_login_reply(struct redis_node *node, const redisReply *reply, const char *command)
{
    if (!reply) {
        redis_connection_fail(node->connection, "it does not answer in time");
        return false;
    }
    if (reply->type == REDIS_REPLY_STATUS)
        return true;
    const char *text = reply->type == REDIS_REPLY_ERROR ? reply->str : "an unexpected reply";
    char reason[160];
    snprintf(reason, sizeof reason, "it answered %s with: %.*s", command,
             measure_loggable_prefix(text), text);
    redis_connection_fail(node->connection, reason);
    if (!node->login_error_logged)
        node->outage_logged = false;
    node->login_error_logged = true;
    return false;
}

static void on_auth(void *node, const redisReply *reply)
{
    check_login_reply(node, reply, "AUTH");
}

static void on_select(void *node, const redisReply *reply)
{
    check_login_reply(node, reply, "SELECT");
}

static void send_ping(struct redis_node *node, redis_callback *callback)
{
    struct bytes command_name = bytes_from_string("PING");
    redis_node_send_command(node, &command_name, 1, callback, node);
}

static void on_probe(void *argument, const redisReply *reply)
{
    struct redis_node *node = argument;
    if (!check_login_reply(node, reply, "PING"))
        return;
    node->state = NODE_READY;
    node->ready_since = clock_now();
    node->outage_logged = node->login_error_logged = false;
    timer_set(node->timer, HEARTBEAT_INTERVAL);
    if (node->options->log_label)
        log_info("%s is available", node->name);
    node->handler->changed(node->owner);
}

/* Connecting and logging in may take up to LOGIN_TIMEOUT. A second PING then checks that the server
 * replies within the normal command timeout. */
static void on_logged_in(void *argument, const redisReply *reply)
{
    struct redis_node *node = argument;
    if (!check_login_reply(node, reply, "PING"))
        return;
    redis_connection_set_timeout(node->connection, node->options->timeout);
    send_ping(node, on_probe);
}

static void log_in(struct redis_node *node)
{
    const struct redis_credentials *credentials = node->options->credentials;
    if (credentials->password) {
        struct bytes arguments[3] = {bytes_from_string("AUTH")};
        size_t count = 1;
        if (credentials->user)
            arguments[count++] = bytes_from_string(credentials->user);
        arguments[count++] = bytes_from_string(credentials->password);
        redis_node_send_command(node, arguments, count, on_auth, node);
    }
    if (credentials->database) {
        char number[16];
        snprintf(number, sizeof number, "%u", credentials->database);
        struct bytes arguments[] = {bytes_from_string("SELECT"), bytes_from_string(number)};
        redis_node_send_command(node, arguments, COUNT_OF(arguments), on_select, node);
    }
    send_ping(node, on_logged_in);
}

static void connect_to(struct redis_node *node, const struct socket_address *address)
{
    static const struct redis_connection_handler handler = {intercept_reply, on_lost};
    const struct redis_options *options = node->options;
    SSL *tls = options->tls_context
                   ? redis_tls_new_client(options->tls_context, node->endpoint.host)
                   : nullptr;
    node->state = NODE_LOGGING_IN;
    node->connection = redis_connection_new(options->loop, address, tls,
                                            MAX(options->timeout, LOGIN_TIMEOUT), &handler, node);
    log_in(node);
}

static void on_resolved(void *owner, struct dns_result result)
{
    struct redis_node *node = owner;
    node->dns_query = nullptr;
    free(node->resolved.addresses);
    node->resolved = result;
    node->next_address = 0;
    if (result.error)
        schedule_retry(node, result.error);
    else
        connect_to(node, &node->resolved.addresses[node->next_address++]);
}

/* Once all its addresses have been tried, the host name is resolved again, since they may have
 * changed. */
static void start_connecting(struct redis_node *node)
{
    const struct redis_endpoint *endpoint = &node->endpoint;
    struct socket_address path;
    if (endpoint->port == 0 && socket_address_from_path(endpoint->host, &path)) {
        connect_to(node, &path);
    } else if (node->next_address < node->resolved.count) {
        connect_to(node, &node->resolved.addresses[node->next_address++]);
    } else {
        node->state = NODE_RESOLVING;
        node->dns_query =
            dns_query_start(node->options->loop, endpoint->host, endpoint->port, on_resolved, node);
    }
}

static void on_timer(void *argument)
{
    struct redis_node *node = argument;
    if (node->state == NODE_CLOSED) {
        event_free(node->timer);
        free(node->resolved.addresses);
        free(node->endpoint.host);
        free(node->name);
        free(node);
    } else if (node->state == NODE_READY) {
        send_ping(node, nullptr);
        timer_set(node->timer, HEARTBEAT_INTERVAL);
    } else {
        start_connecting(node);
    }
}

static char *format_node_name(const char *log_label, const struct redis_endpoint *endpoint)
{
    if (endpoint->port == 0)
        return memory_format("%s at %s", log_label, endpoint->host);
    if (strchr(endpoint->host, ':'))
        return memory_format("%s at [%s]:%u", log_label, endpoint->host, endpoint->port);
    return memory_format("%s at %s:%u", log_label, endpoint->host, endpoint->port);
}

struct redis_node *redis_node_new(const struct redis_options *options,
                                  const struct redis_endpoint *endpoint,
                                  const struct redis_node_handler *handler, void *owner)
{
    struct redis_node *node = memory_new(sizeof *node);
    *node = (struct redis_node){
        .options = options,
        .handler = handler,
        .owner = owner,
        .backoff = {.min_delay = MIN_RETRY_DELAY, .max_delay = MAX_RETRY_DELAY}};
    node->endpoint = (struct redis_endpoint){memory_copy_string(endpoint->host), endpoint->port};
    node->name = format_node_name(options->log_label ? options->log_label : "Redis", endpoint);
    node->timer = timer_new(options->loop, on_timer, node);
    start_connecting(node);
    return node;
}

void redis_node_close(struct redis_node *node)
{
    if (!node)
        return;
    node->state = NODE_CLOSED;
    dns_query_cancel(node->dns_query);
    event_del(node->timer);
    if (node->connection)
        redis_connection_fail(node->connection, "it is no longer needed");
    else
        timer_set(node->timer, 0);
}

bool redis_node_is_ready(const struct redis_node *node)
{
    return node && node->state == NODE_READY && !redis_connection_has_failed(node->connection);
}

bool redis_node_has_endpoint(const struct redis_node *node, const struct redis_endpoint *endpoint)
{
    return node && node->endpoint.port == endpoint->port &&
           strcmp(node->endpoint.host, endpoint->host) == 0;
}

const struct redis_endpoint *redis_node_get_endpoint(const struct redis_node *node)
{
    return &node->endpoint;
}

void redis_node_send_encoded(struct redis_node *node, struct bytes command,
                             redis_callback *callback, void *argument)
{
    redis_connection_send(node->connection, command, callback, argument);
}

void redis_node_send_command(struct redis_node *node, const struct bytes *arguments, size_t count,
                             redis_callback *callback, void *argument)
{
    struct buffer command = {};
    redis_encode_command(&command, arguments, count);
    redis_node_send_encoded(node, buffer_bytes(&command), callback, argument);
    buffer_free(&command);
}
