#include "invalidation/scan_watchdog.h"

#include "base/memory.h"

#include <string.h>

static const char watchdog_sql[] =
#include "invalidation/scan_watchdog.sql.inc"
    ;

struct scan_watchdog {
    struct libpq_connection *connection;
    const struct scan_watchdog_callbacks *callbacks;
    void *owner;
    char *scan_server; /* the scan's SQL_SERVER_IDENTITY; nullptr while stopped */
    int scan_pid;
};

static void on_lost(void *argument, const char *reason)
{
    struct scan_watchdog *watchdog = argument;
    scan_watchdog_stop(watchdog);
    watchdog->callbacks->on_failed(watchdog->owner, reason);
}

static void on_result(void *argument, const PGresult *result)
{
    struct scan_watchdog *watchdog = argument;
    if (strcmp(PQgetvalue(result, 0, 0), "t") != 0) {
        libpq_connection_fail(watchdog->connection, "the scan's backend has exited");
        return;
    }
    scan_watchdog_stop(watchdog);
    watchdog->callbacks->on_yielded(watchdog->owner);
}

static void on_opened(void *argument)
{
    struct scan_watchdog *watchdog = argument;
    if (!libpq_connection_has_server_id(watchdog->connection, watchdog->scan_server)) {
        libpq_connection_fail(watchdog->connection, "the database has moved to another server");
        return;
    }
    char *sql = memory_format("SET seawall.scan_pid = %d; %s", watchdog->scan_pid, watchdog_sql);
    libpq_connection_send_query(watchdog->connection, sql, on_result);
    free(sql);
    watchdog->callbacks->on_started(watchdog->owner);
}

struct scan_watchdog *scan_watchdog_new(struct event_loop *loop,
                                        const struct scan_watchdog_callbacks *callbacks,
                                        void *owner)
{
    static const struct libpq_connection_options options = {
        .name = "seawall scan watchdog",
        /* An abandoned scan keeps its locks until its backend notices, so the loop must outlive
         * this connection. */
        .settings = "SET client_connection_check_interval = 0",
        .opened = on_opened,
        .lost = on_lost,
    };
    struct scan_watchdog *watchdog = memory_new(sizeof *watchdog);
    watchdog->connection = libpq_connection_new(loop, &options, watchdog);
    watchdog->callbacks = callbacks;
    watchdog->owner = owner;
    return watchdog;
}

void scan_watchdog_start(struct scan_watchdog *watchdog, const char *conninfo,
                         const struct libpq_connection *scan)
{
    watchdog->scan_server = memory_copy_string(libpq_connection_get_server_id(scan));
    watchdog->scan_pid = PQbackendPID(libpq_connection_get_handle(scan));
    libpq_connection_open(watchdog->connection, conninfo);
}

void scan_watchdog_stop(struct scan_watchdog *watchdog)
{
    libpq_connection_close(watchdog->connection);
    free(watchdog->scan_server);
    watchdog->scan_server = nullptr;
}

bool scan_watchdog_is_running(const struct scan_watchdog *watchdog)
{
    return watchdog->scan_server;
}
