/* The listener of the Redis protocol frontend. These functions run on the main thread. */
#pragma once

#include "base/event_loop.h"
#include "config/config.h"
#include "frontend/login_settings.h"
#include "frontend/worker.h"
#include "resp/password.h"

/* Starts zeroed. It must outlive the workers, whose clients read `password`. */
struct resp_server {
    struct worker_pool *worker_pool;
    struct listener *listener;       /* nullptr unless it is listening */
    struct login_settings *settings; /* TLS, and the allow and deny lists */
    struct resp_password password;
    unsigned max_clients;
    int64_t login_timeout;
    uint64_t last_client_id;
};

/* Listens if `config` has a [resp] section. Call it before any other thread runs. Logs an error and
 * returns false if an address cannot be bound. */
[[nodiscard]] bool resp_server_open(struct resp_server *server, struct event_loop *loop,
                                    struct worker_pool *worker_pool, const struct config *config,
                                    const struct login_settings *settings);
void resp_server_reconfigure(struct resp_server *server, const struct config *config,
                             const struct login_settings *settings);
/* Stops accepting clients. It may be called more than once. */
void resp_server_close(struct resp_server *server);
