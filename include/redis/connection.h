/* One pipelined connection to one Redis server, with a deadline for each command. */
#pragma once

#include "base/buffer.h"
#include "base/socket_address.h"
#include "redis/client.h"

#include <openssl/types.h>

struct redis_connection;

/* No function of this module invokes these callbacks before it returns. */
struct redis_connection_handler {
    /* Called first for each reply. Returns true to consume a reply that belongs to no command. */
    bool (*intercept)(void *owner, const redisReply *reply);
    /* Called after an error or repeated timeouts. Every command's callback has run, and the
     * connection is freed after this call. */
    void (*lost)(void *owner, const char *reason);
};

/* Takes ownership of `tls`, which may be nullptr. */
struct redis_connection *
redis_connection_new(struct event_loop *loop, const struct socket_address *address, SSL *tls,
                     int64_t timeout, const struct redis_connection_handler *handler, void *owner);
/* `command` is the output of redis_encode_command. It is sent at the end of this loop iteration,
 * and its timeout starts then. `callback` is as for redis_send_command. */
void redis_connection_send(struct redis_connection *connection, struct bytes command,
                           redis_callback *callback, void *argument);
/* Changes the timeout of every command, including pending ones. */
void redis_connection_set_timeout(struct redis_connection *connection, int64_t timeout);
/* Closes the connection before this loop iteration ends, and passes `reason` to `lost`. */
void redis_connection_fail(struct redis_connection *connection, const char *reason);
bool redis_connection_has_failed(const struct redis_connection *connection);
