/* The PostgreSQL frontend's state on one worker. Only that worker's thread accesses it. */
#pragma once

#include "base/map.h"
#include "frontend/worker.h"
#include "proxy/prepared_statement.h"

#include <sys/queue.h>

struct proxy_worker {
    struct worker *worker;
    struct statement_workspace workspace;
    LIST_HEAD(, session) sessions;
    struct map sessions_by_cancel_key;
};
