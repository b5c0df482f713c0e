/*
 * An internal libpq connection, driven by an event loop. Its search path is only pg_catalog, and it
 * does no encoding conversion. Every failure closes it and is reported through `lost`.
 */
#pragma once

#include "base/event_loop.h"
#include "postgres/server_identity.h"

#include <libpq-fe.h>

struct libpq_connection;

struct libpq_connection_options {
    const char *name; /* application_name */
    bool replication;
    const char *settings; /* optional SQL, run once */
    /* Optional and nullptr-terminated. Each is prepared on connect, and executed by its index. */
    const char *const *statements;
    void (*opened)(void *owner);
    /* Optional. Called when input arrives while no query is pending. */
    void (*readable)(void *owner);
    void (*lost)(void *owner, const char *reason);
};

/* Receives the query's last result, which is never an error and is cleared after the call. */
typedef void libpq_result_callback(void *owner, const PGresult *result);

struct libpq_connection *libpq_connection_new(struct event_loop *loop,
                                              const struct libpq_connection_options *options,
                                              void *owner);
void libpq_connection_open(struct libpq_connection *connection, const char *conninfo);
/* Also abandons a connect in progress. No callback runs afterwards. */
void libpq_connection_close(struct libpq_connection *connection);
/* Closes it and calls `lost`. */
void libpq_connection_fail(struct libpq_connection *connection, const char *reason);

/* nullptr unless it is open. */
PGconn *libpq_connection_get_handle(const struct libpq_connection *connection);
/* The server's SQL_SERVER_IDENTITY. */
const char *libpq_connection_get_server_id(const struct libpq_connection *connection);
bool libpq_connection_has_server_id(const struct libpq_connection *connection,
                                    const char *server_id);
/* Whether it is open and has no query pending. */
bool libpq_connection_is_idle(const struct libpq_connection *connection);

/* Executes a prepared statement on an idle connection, with a 30 s timeout. `values` is
 * nullptr-terminated, or nullptr. */
void libpq_connection_send_prepared(struct libpq_connection *connection, unsigned statement_index,
                                    const char *const *values, libpq_result_callback *on_result);
/* Executes `sql` on an idle connection, without a timeout. For COPY, `on_result` runs when the copy
 * starts. */
void libpq_connection_send_query(struct libpq_connection *connection, const char *sql,
                                 libpq_result_callback *on_result);
/* Sends data that the caller queued directly on the libpq handle. */
void libpq_connection_flush(struct libpq_connection *connection);
