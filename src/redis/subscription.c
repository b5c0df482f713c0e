#include "redis/subscription.h"

#include "base/clock.h"
#include "base/memory.h"
#include "redis/protocol.h"

#include <sys/param.h>

/* No read waits for this connection, and a reconnect loses messages, so its timeout is longer. */
constexpr int64_t MIN_TIMEOUT = 2 * SECOND;
constexpr int64_t RETRY_DELAY = 2 * SECOND;

struct redis_subscription {
    struct redis_options options;
    struct redis_endpoint endpoint;
    char *channel;
    redis_message_callback *on_message;
    void *argument;
    struct redis_node *node;
    struct event *retry_timer;
};

static void on_subscribed(void *argument, const redisReply *reply)
{
    struct redis_subscription *subscription = argument;
    if (reply && reply->type == REDIS_REPLY_ERROR)
        timer_set(subscription->retry_timer, RETRY_DELAY);
}

static void send_subscribe(void *argument)
{
    struct redis_subscription *subscription = argument;
    event_del(subscription->retry_timer);
    if (!redis_node_is_ready(subscription->node))
        return;
    struct bytes arguments[] = {bytes_from_string("SUBSCRIBE"),
                                bytes_from_string(subscription->channel)};
    redis_node_send_command(subscription->node, arguments, COUNT_OF(arguments), on_subscribed,
                            subscription);
}

/* The SUBSCRIBE confirmation is handled here, so that it is seen even after its command timed
 * out. */
static bool intercept_reply(void *owner, const redisReply *reply)
{
    struct redis_subscription *subscription = owner;
    const char *kind = redis_reply_get_string(redis_reply_get_element(reply, 0));
    const redisReply *message = redis_reply_get_element(reply, 2);
    if (kind && strcmp(kind, "subscribe") == 0)
        subscription->on_message(subscription->argument, (struct bytes){nullptr, 0});
    if (!kind || strcmp(kind, "message") != 0 || !redis_reply_get_string(message))
        return false;
    subscription->on_message(subscription->argument, (struct bytes){message->str, message->len});
    return true;
}

void redis_subscription_reconnect(struct redis_subscription *subscription)
{
    static const struct redis_node_handler handler = {send_subscribe, intercept_reply};
    if (!subscription->channel || !subscription->endpoint.host)
        return;
    redis_node_close(subscription->node);
    subscription->node =
        redis_node_new(&subscription->options, &subscription->endpoint, &handler, subscription);
}

struct redis_subscription *redis_subscription_new(const struct redis_options *options)
{
    struct redis_subscription *subscription = memory_new(sizeof *subscription);
    subscription->options = *options;
    subscription->options.log_label = nullptr;
    subscription->options.timeout = MAX(options->timeout, MIN_TIMEOUT);
    subscription->retry_timer = timer_new(options->loop, send_subscribe, subscription);
    return subscription;
}

void redis_subscription_listen(struct redis_subscription *subscription, const char *channel,
                               redis_message_callback *on_message, void *argument)
{
    char *copy = memory_copy_string(channel);
    free(subscription->channel);
    subscription->channel = copy;
    subscription->on_message = on_message;
    subscription->argument = argument;
    redis_subscription_reconnect(subscription);
}

void redis_subscription_set_endpoint(struct redis_subscription *subscription,
                                     const struct redis_endpoint *endpoint)
{
    if (redis_node_has_endpoint(subscription->node, endpoint))
        return;
    free(subscription->endpoint.host);
    subscription->endpoint =
        (struct redis_endpoint){memory_copy_string(endpoint->host), endpoint->port};
    redis_subscription_reconnect(subscription);
}
