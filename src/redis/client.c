/* Chooses the node for each command. A command whose node is not ready fails without any I/O. */
#include "redis/client.h"

#include "base/log.h"
#include "base/memory.h"
#include "redis/cluster.h"
#include "redis/master_probe.h"
#include "redis/node.h"
#include "redis/protocol.h"
#include "redis/redirect.h"
#include "redis/sentinel.h"
#include "redis/subscription.h"
#include "redis/tls.h"

#include <assert.h>
#include <stdatomic.h>

constexpr size_t MAX_RETAINED_CAPACITY = 64 * 1024;

struct failed_command {
    redis_callback *callback;
    void *argument;
};

struct redis {
    struct redis_url url;
    struct redis_options options;
    atomic_bool available;
    struct task start_task;

    struct redis_node *master;        /* the single server, or the master that Sentinel reports */
    struct redis_master_probe *probe; /* only for REDIS_SINGLE */
    struct redis_sentinels *sentinels;
    struct redis_cluster *cluster;
    struct redis_subscription *subscription;
    bool cluster_warning_logged;

    struct buffer command;
    struct task failure_task;
    struct failed_command *failed_commands;
    size_t failed_command_count;
};

static void update_availability(void *owner)
{
    struct redis *redis = owner;
    struct redis_node *node =
        redis->cluster ? redis_cluster_find_ready_master(redis->cluster) : redis->master;
    redis->available = redis_node_is_ready(node);
    if (redis->available)
        redis_subscription_set_endpoint(redis->subscription, redis_node_get_endpoint(node));
    if (redis->sentinels)
        (redis->available ? redis_sentinels_report_success
                          : redis_sentinels_report_failure)(redis->sentinels);
}

static bool inspect_reply(void *owner, const redisReply *reply)
{
    struct redis *redis = owner;
    if (redis->sentinels && redis_reply_is_error(reply, "READONLY"))
        redis_sentinels_report_failure(redis->sentinels);
    if (redis->probe && redis_reply_is_error(reply, "READONLY"))
        redis_master_probe_start(redis->probe);
    if (!redis->cluster_warning_logged && redis_reply_is_error(reply, "MOVED")) {
        log_warning("Redis is a Cluster; start its URL with redis+cluster:// to use all of it");
        redis->cluster_warning_logged = true;
    }
    return false;
}

static void connect_to_master(struct redis *redis, const struct redis_endpoint *endpoint)
{
    static const struct redis_node_handler handler = {update_availability, inspect_reply};
    redis_node_close(redis->master);
    redis->master = redis_node_new(&redis->options, endpoint, &handler, redis);
}

static void set_master(void *owner, const struct redis_endpoint *endpoint)
{
    struct redis *redis = owner;
    if (!redis_node_has_endpoint(redis->master, endpoint)) {
        if (redis->master)
            log_info("Redis has failed over to %s, port %u", endpoint->host, endpoint->port);
        connect_to_master(redis, endpoint);
    }
    update_availability(redis);
}

static void reconnect_to_master(void *owner)
{
    struct redis *redis = owner;
    log_info("Redis takes writes on a new connection; reconnecting");
    connect_to_master(redis, &redis->url.endpoints[0]);
    redis_subscription_reconnect(redis->subscription);
    update_availability(redis);
}

static void start_connecting(struct task *task)
{
    struct redis *redis = CONTAINER_OF(task, struct redis, start_task);
    const struct redis_url *url = &redis->url;
    if (url->topology == REDIS_CLUSTER) {
        redis->cluster = redis_cluster_new(&redis->options, url, update_availability, redis);
    } else if (url->topology == REDIS_SENTINEL) {
        redis->sentinels = redis_sentinels_new(&redis->options, url, set_master, redis);
    } else {
        redis->probe =
            redis_master_probe_new(&redis->options, &url->endpoints[0], reconnect_to_master, redis);
        set_master(redis, &url->endpoints[0]);
    }
}

struct redis *redis_new(struct event_loop *loop, const char *url, int64_t timeout)
{
    struct redis *redis = memory_new(sizeof *redis);
    char *error = nullptr;
    redis_url_parse(url, &redis->url, &error);
    assert(!error);
    redis->options = (struct redis_options){
        .loop = loop,
        .log_label = "Redis",
        .credentials = &redis->url.credentials,
        .tls_context = redis->url.tls ? redis_tls_context_new(&redis->url, &error) : nullptr,
        .timeout = timeout,
    };
    redis->subscription = redis_subscription_new(&redis->options);
    if (error)
        log_error("redis: %s; serving without Redis until a restart", error);
    else
        event_loop_post(loop, &redis->start_task, start_connecting);
    free(error);
    return redis;
}

bool redis_is_available(const struct redis *redis)
{
    return atomic_load_explicit(&redis->available, memory_order_relaxed);
}

static void run_failure_callbacks(struct task *task)
{
    struct redis *redis = CONTAINER_OF(task, struct redis, failure_task);
    struct failed_command *failed_commands = redis->failed_commands;
    size_t count = redis->failed_command_count;
    redis->failed_commands = nullptr;
    redis->failed_command_count = 0;
    for (size_t i = 0; i < count; i++)
        failed_commands[i].callback(failed_commands[i].argument, nullptr);
    free(failed_commands);
}

static void defer_failure(struct redis *redis, redis_callback *callback, void *argument)
{
    if (redis->failed_command_count == 0)
        event_loop_post(redis->options.loop, &redis->failure_task, run_failure_callbacks);
    *ARRAY_PUSH(redis->failed_commands, redis->failed_command_count) =
        (struct failed_command){callback, argument};
}

static bool send_command(struct redis *redis, struct bytes key, redis_callback *callback,
                         void *argument)
{
    struct bytes command = buffer_bytes(&redis->command);
    if (redis->cluster)
        return redis_send_to_cluster(redis->cluster, key, command, callback, argument);
    if (!redis_node_is_ready(redis->master))
        return false;
    redis_node_send_encoded(redis->master, command, callback, argument);
    return true;
}

void redis_send_command(struct redis *redis, struct bytes key, const struct bytes *arguments,
                        size_t count, redis_callback *callback, void *argument)
{
    buffer_clear(&redis->command);
    redis_encode_command(&redis->command, arguments, count);
    if (!send_command(redis, key, callback, argument) && callback)
        defer_failure(redis, callback, argument);
    if (redis->command.capacity > MAX_RETAINED_CAPACITY)
        buffer_free(&redis->command);
}

void redis_subscribe(struct redis *redis, const char *channel, redis_message_callback *on_message,
                     void *argument)
{
    redis_subscription_listen(redis->subscription, channel, on_message, argument);
}
