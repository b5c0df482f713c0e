/* Takes a PostgreSQL-protocol connection from accept to AuthenticationOk. Every accepted
 * client has a server connection that PostgreSQL has authenticated too. */
#pragma once

#include "base/event_loop.h"
#include "cache/database.h"
#include "frontend/login_settings.h"
#include "net/socket.h"
#include "net/stream.h"

/* AuthenticationOk is in the client's output buffer. Whatever PostgreSQL sent after it is in the
 * server's input buffer, and the client may have sent further messages too. */
struct login_result {
    struct stream *client;
    struct stream *server; /* nullptr for the console */
    char *label;           /* database/user@address, for the log */
    char *database;        /* the user name if the client named no database */
    struct socket_address peer;
    bool is_replication;
    bool is_console;
    bool is_console_admin; /* in admin_users, or root or the daemon's user on a Unix socket */
};

/* Exactly one of on_accepted and on_closed is called, once, and never from within login_start. */
struct login_handler {
    /* Takes ownership of everything in `result`. */
    void (*on_accepted)(void *owner, struct login_result *result);
    /* The connection was refused, timed out or carried a CancelRequest, and has been closed. */
    void (*on_closed)(void *owner);
    /* A CancelRequest has been forwarded to PostgreSQL. `key` is its process id and secret, laid
     * out as in BackendKeyData. Called before on_closed. */
    void (*on_cancel_request)(void *owner, struct bytes key);
};

/* Takes ownership of the accepted, non-blocking `socket`, and retains `settings`. If
 * `is_over_limit`, only a CancelRequest or a local administrator's console login is accepted. */
void login_start(struct event_loop *loop, const struct database *database,
                 const struct login_settings *settings, int socket, bool is_over_limit,
                 const struct login_handler *handler, void *owner);
