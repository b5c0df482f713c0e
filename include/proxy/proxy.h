/* The PostgreSQL-protocol frontend. It runs the login of each accepted connection on a worker, then
 * starts a session or a console, and routes cancel requests to their sessions. */
#pragma once

#include "frontend/login.h"
#include "frontend/worker.h"
#include "proxy/proxy_worker.h"

/* Takes ownership of everything in `login`. Runs on the worker's thread. */
typedef void console_opener(void *context, struct worker *worker, struct login_result *login);

/* Immutable after proxy_new. */
struct proxy {
    struct worker_pool *pool;
    struct proxy_worker *workers[CONFIG_MAX_WORKERS]; /* indexed like the pool's workers */
    console_opener *open_console;
    void *console_context;
};

struct proxy *proxy_new(struct worker_pool *pool, console_opener *open_console,
                        void *console_context);
/* Takes ownership of `socket`. Call on the main thread. See login_start for `is_over_limit`. */
void proxy_accept(struct proxy *proxy, int socket, const struct login_settings *settings,
                  bool is_over_limit);
