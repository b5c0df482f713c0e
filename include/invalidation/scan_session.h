/*
 * The connection on which Bloom filter scans run, with its watchdog. It holds an advisory lock that
 * serializes the scans of all nodes, so that nodes that start together do not scan together.
 */
#pragma once

#include "catalog/catalog.h"
#include "postgres/libpq_connection.h"

struct scan_session;

/* The session is closed when on_yielded or on_failed runs. */
struct scan_session_callbacks {
    /* The connection is idle, and may take locks. */
    void (*on_ready)(void *owner);
    /* Input has arrived while no query's callback is pending, as during a COPY. */
    void (*on_readable)(void *owner);
    /* The watchdog has terminated the backend, because another backend waited for it. */
    void (*on_yielded)(void *owner);
    void (*on_failed)(void *owner, const char *reason);
};

struct scan_session *scan_session_new(struct event_loop *loop,
                                      const struct scan_session_callbacks *callbacks, void *owner);
/* Connects to the server of `catalog`, unless the session is idle and young enough to be reused. In
 * that case on_ready runs before it returns. */
void scan_session_open(struct scan_session *session, const struct catalog *catalog);
/* No callback follows. Accepts a closed session. */
void scan_session_close(struct scan_session *session);
/* The callbacks of its queries receive the session, and get the owner from scan_session_get_owner.
 */
struct libpq_connection *scan_session_get_connection(const struct scan_session *session);
void *scan_session_get_owner(const struct scan_session *session);
