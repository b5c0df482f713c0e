/* A subscription to one pub/sub channel, on a dedicated connection. */
#pragma once

#include "redis/node.h"

struct redis_subscription;

/* The subscription connects once it has both a channel and an endpoint. */
struct redis_subscription *redis_subscription_new(const struct redis_options *options);
/* As redis_subscribe. */
void redis_subscription_listen(struct redis_subscription *subscription, const char *channel,
                               redis_message_callback *on_message, void *argument);
/* Connects to `endpoint`, unless it is the current one. */
void redis_subscription_set_endpoint(struct redis_subscription *subscription,
                                     const struct redis_endpoint *endpoint);
/* Reconnects to the same endpoint, whose host name may now resolve to another server. */
void redis_subscription_reconnect(struct redis_subscription *subscription);
