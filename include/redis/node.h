/*
 * A reconnecting connection to one Redis server, which also acts as its circuit breaker. The node
 * is ready while its connection is authenticated and replies within the timeout. Otherwise it
 * accepts no commands and reconnects in the background.
 */
#pragma once

#include "config/redis_url.h"
#include "redis/client.h"

#include <openssl/types.h>

struct redis_node;

/* Options that several nodes share. The struct must outlive them. */
struct redis_options {
    struct event_loop *loop;
    const char *log_label; /* names the server in the log; nullptr: do not log outages */
    bool expects_errors;   /* do not log error replies */
    const struct redis_credentials *credentials;
    SSL_CTX *tls_context; /* nullptr: no TLS */
    int64_t timeout;
};

struct redis_node_handler {
    /* Called when the node becomes ready or stops being ready. */
    void (*changed)(void *owner);
    /* Optional. Called first for each reply. Returns true to consume a reply that belongs to no
     * command, such as a pub/sub message. */
    bool (*intercept)(void *owner, const redisReply *reply);
};

/* Copies `endpoint`. No function of this module invokes a callback before it returns. */
struct redis_node *redis_node_new(const struct redis_options *options,
                                  const struct redis_endpoint *endpoint,
                                  const struct redis_node_handler *handler, void *owner);
/* Stops calls to the handler, fails pending commands, and then frees `node`. Accepts nullptr. */
void redis_node_close(struct redis_node *node);

/* Both accept nullptr. */
bool redis_node_is_ready(const struct redis_node *node);
bool redis_node_has_endpoint(const struct redis_node *node, const struct redis_endpoint *endpoint);
const struct redis_endpoint *redis_node_get_endpoint(const struct redis_node *node);

/* Both require a ready `node`. `command` is the output of redis_encode_command. */
void redis_node_send_encoded(struct redis_node *node, struct bytes command,
                             redis_callback *callback, void *argument);
void redis_node_send_command(struct redis_node *node, const struct bytes *arguments, size_t count,
                             redis_callback *callback, void *argument);
