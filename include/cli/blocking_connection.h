/* Synchronous libpq connections for the command-line tools. */
#pragma once

#include <libpq-fe.h>

/* Parses a connection string, a URI or a database name. Prints the error and returns nullptr if
 * `text` is invalid. */
PQconninfoOption *blocking_connection_parse_argument(const char *text);
/* Connects with client_encoding UTF8. `dbname` is optional, and applies if `options` has none.
 * The caller checks PQstatus. */
PGconn *blocking_connection_try_open(const PQconninfoOption *options, const char *dbname,
                                     bool replication);
/* Prints the error and returns nullptr if the connection fails. */
PGconn *blocking_connection_open(const PQconninfoOption *options, const char *dbname);
/* Returns the result of the last statement, or prints the error and returns nullptr. */
PGresult *blocking_connection_execute(PGconn *connection, const char *sql);
