/* An asynchronous Redis client with a timeout on each command. It is used from one event loop. */
#pragma once

#include "base/bytes.h"
#include "base/event_loop.h"

#include <hiredis/hiredis.h>

struct redis;

/* `reply` is nullptr if the command failed or timed out. It is freed after the call. */
typedef void redis_callback(void *argument, const redisReply *reply);

/* Connects in the background, and reconnects whenever the connection is lost. `url` must have been
 * validated by config_load. May be called before `loop` is started. */
struct redis *redis_new(struct event_loop *loop, const char *url, int64_t timeout);
/* False while Redis is unreachable or timing out. A Cluster is available while any of its shards
 * is. Thread-safe. */
bool redis_is_available(const struct redis *redis);
/* `key` selects the Cluster node. Commands for one key run in order, except while a Cluster
 * migrates its slot. `callback`, which may be nullptr, runs exactly once and never inside this
 * call. */
void redis_send_command(struct redis *redis, struct bytes key, const struct bytes *arguments,
                        size_t count, redis_callback *callback, void *argument);

/* message.data is nullptr each time that the subscription is established. Messages published before
 * that were not received. */
typedef void redis_message_callback(void *argument, struct bytes message);
/* Subscribes to `channel`, replacing any earlier subscription, and resubscribes after
 * reconnects. */
void redis_subscribe(struct redis *redis, const char *channel, redis_message_callback *on_message,
                     void *argument);
