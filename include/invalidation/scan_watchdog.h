/*
 * Makes a Bloom filter scan yield its locks. A second connection polls pg_locks and terminates the
 * scan's backend when another backend waits for it. The loop runs inside PostgreSQL, so it also
 * works while this process is stopped or slow.
 */
#pragma once

#include "postgres/libpq_connection.h"

struct scan_watchdog;

struct scan_watchdog_callbacks {
    /* The scan may now take locks. */
    void (*on_started)(void *owner);
    /* The watchdog has terminated the scan's backend. */
    void (*on_yielded)(void *owner);
    /* The scan's backend has exited for another reason, or the watchdog has failed. */
    void (*on_failed)(void *owner, const char *reason);
};

struct scan_watchdog *scan_watchdog_new(struct event_loop *loop,
                                        const struct scan_watchdog_callbacks *callbacks,
                                        void *owner);
/* `scan` must be open, and must hold an advisory lock for as long as it stays open. */
void scan_watchdog_start(struct scan_watchdog *watchdog, const char *conninfo,
                         const struct libpq_connection *scan);
/* No callback follows. Accepts a watchdog that is not running. */
void scan_watchdog_stop(struct scan_watchdog *watchdog);
bool scan_watchdog_is_running(const struct scan_watchdog *watchdog);
