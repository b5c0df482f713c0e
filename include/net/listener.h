/* Listening sockets. */
#pragma once

#include "base/event_loop.h"
#include "config/config.h"

struct listener;

/* `accept` takes ownership of each accepted, non-blocking socket. Logs an error and returns nullptr
 * if an address cannot be bound. */
struct listener *listener_open(struct event_loop *loop, const struct listen_addresses *addresses,
                               void (*accept)(void *owner, int socket), void *owner);
/* Accepts nullptr. */
void listener_close(struct listener *listener);

/* Binds one socket, for a caller that sets its own accept callback. Logs an error and returns
 * nullptr on failure. */
struct evconnlistener *listener_bind(struct event_loop *loop,
                                     const struct listen_address *listen_address);
