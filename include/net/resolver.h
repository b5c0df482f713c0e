/* Asynchronous DNS resolution. */
#pragma once

#include "base/event_loop.h"
#include "base/socket_address.h"

struct dns_query;

struct dns_result {
    struct socket_address *addresses; /* the callback must free this */
    size_t count;
    const char *error; /* a static string; nullptr on success */
};

typedef void dns_callback(void *owner, struct dns_result result);

/* `done` runs in a later iteration of `loop`, and the query is freed after it returns. */
struct dns_query *dns_query_start(struct event_loop *loop, const char *host, uint16_t port,
                                  dns_callback *done, void *owner);
/* Prevents `done` from running. Accepts nullptr. */
void dns_query_cancel(struct dns_query *query);
