/* The PostgreSQL-protocol server of the virtual database `seawall`. */
#pragma once

#include "admin/daemon_handle.h"
#include "frontend/login.h"
#include "frontend/worker.h"

#include <stdatomic.h>

/* The state that all console connections share. It must outlive the workers. */
struct console_server {
    struct daemon_handle *daemon;
    atomic_uint connection_count;
};

/* A console_opener, whose `server` is a struct console_server. */
void console_open(void *server, struct worker *worker, struct login_result *login);
