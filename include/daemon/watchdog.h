/* Sends keep-alive notifications to systemd's watchdog while every thread's event loop responds. */
#pragma once

#include "base/event_loop.h"
#include "cache/database.h"
#include "frontend/worker.h"

struct watchdog;

/* Call on the main thread, which runs `loop`, after the other threads have started. Returns nullptr
 * if systemd has not enabled the watchdog. */
struct watchdog *watchdog_start(struct event_loop *loop, const struct database *database,
                                const struct worker_pool *pool);
