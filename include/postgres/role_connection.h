/*
 * A native connection that has logged in as a client's role, so that PostgreSQL applies that role's
 * privileges and settings, and no code that a statement reaches can act as anyone else. Its session
 * is read-only and has the settings of internal_session.h.
 */
#pragma once

#include "base/buffer.h"
#include "base/event_loop.h"
#include "config/config.h"
#include "postgres/credential_store.h"
#include "protocol/codec.h"

enum role_connection_failure {
    ROLE_CONNECTION_UNREACHABLE,   /* it did not open, for a reason that affects every role */
    ROLE_CONNECTION_REFUSED,       /* PostgreSQL refuses this role, or credentials are missing */
    ROLE_CONNECTION_LOST,          /* after it had opened */
    ROLE_CONNECTION_MESSAGE_LIMIT, /* a message exceeds the size limit, and was not read */
};

/* Each may close or reopen the connection. */
struct role_connection_callbacks {
    void (*on_opened)(void *owner);
    /* Receives every message but a FATAL error. */
    void (*on_message)(void *owner, const struct message *message);
    /* The connection is already closed. */
    void (*on_failed)(void *owner, enum role_connection_failure failure, const char *reason);
    /* Optional: the server has acted on role_connection_cancel. */
    void (*on_cancelled)(void *owner);
};

/* What the connections to one database share. */
struct role_connection_environment {
    struct event_loop *loop;
    struct credential_store *credentials;
    struct primary_tracker *primary;
};

struct role_connection;

/* `environment`, `application_name` and `callbacks` must outlive it. It starts closed. */
struct role_connection *role_connection_new(const struct role_connection_environment *environment,
                                            const char *application_name,
                                            const struct role_connection_callbacks *callbacks,
                                            void *owner);
/* It must be closed. No callback runs inside this call. */
void role_connection_open(struct role_connection *connection, struct config *config,
                          const char *database, const char *role);
/* Also abandons a login or a cancel request in progress. No callback runs afterwards. */
void role_connection_close(struct role_connection *connection);

bool role_connection_is_open(const struct role_connection *connection);
/* Whether it is open as `role`, on the server that `server_id` (a SQL_SERVER_IDENTITY) names. */
bool role_connection_matches(const struct role_connection *connection, const char *role,
                             const char *server_id);
/* Whether its role's credentials or settings have changed since it logged in. */
bool role_connection_is_outdated(const struct role_connection *connection);

/* The rest are for an open connection. */

/* Messages appended to the result are sent by role_connection_flush. */
struct buffer *role_connection_get_output(struct role_connection *connection);
void role_connection_flush(struct role_connection *connection);
/* The limit is at least 64 kB. */
void role_connection_set_message_limit(struct role_connection *connection, size_t max_size);
/* Sends a cancel request, which could hit any statement until on_cancelled has run. If it cannot be
 * delivered in time, the connection fails. */
void role_connection_cancel(struct role_connection *connection);
bool role_connection_is_cancelling(const struct role_connection *connection);
