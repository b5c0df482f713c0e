/* Synchronous calls on another thread, for reading the state that it owns. */
#pragma once

#include "base/event_loop.h"

/* Runs `callback` on the thread of `loop`, inside an epoch critical section, and blocks until it
 * returns. Only the main thread may call this. No other thread blocks on the main thread, so it
 * cannot deadlock. */
void event_loop_call_sync(struct event_loop *loop, void (*callback)(void *argument),
                          void *argument);

struct proxy;
struct proxy_worker;

/* Calls event_loop_call_sync for each worker, sequentially. */
void proxy_workers_call_sync(const struct proxy *proxy,
                             void (*callback)(void *argument, struct proxy_worker *worker),
                             void *argument);
