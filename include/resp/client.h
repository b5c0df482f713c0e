/* The connection of one Redis client: admission, TLS, reading commands and flow control. */
#pragma once

#include "frontend/login_settings.h"
#include "frontend/worker.h"
#include "resp/password.h"

struct resp_client_options {
    uint64_t id;
    struct worker_pool *worker_pool;
    const struct login_settings *settings;
    struct resp_password *password; /* must outlive the client */
    int64_t login_timeout;
    bool exceeds_max_clients; /* the client receives an error and is disconnected */
};

/* Takes ownership of `socket` and assigns the client to a worker. Runs on the main thread. */
void resp_client_accept(int socket, const struct resp_client_options *options);
