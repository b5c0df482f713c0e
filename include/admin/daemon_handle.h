/* The daemon's state and callbacks, as the console and the HTTP server use them. */
#pragma once

#include "base/event_loop.h"
#include "config/config.h"

/* Accessed on the main thread, which runs `loop`. `loop`, `database`, `worker_pool` and `proxy` do
 * not change once the workers have started, so any thread may read them. */
struct daemon_handle {
    struct event_loop *loop;
    struct database *database;
    struct worker_pool *worker_pool;
    struct proxy *proxy;
    struct config *config; /* the active configuration */
    int64_t started_at;    /* wall-clock time */
    bool reload_failed;    /* whether the last reload failed */
    bool (*is_ready)(const struct daemon_handle *handle);
    /* Returns nullptr on success, or an error message that the caller frees. */
    char *(*reload)(struct daemon_handle *handle);
};
