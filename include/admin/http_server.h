/* An HTTP server for GET and HEAD that limits its connections and their memory use. */
#pragma once

#include "base/event_loop.h"
#include "config/config.h"

#include <event2/http.h>

struct http_server;

/* It must send the reply before it returns. */
typedef void http_request_handler(struct evhttp_request *request, void *context);

/* Logs an error and returns nullptr if an address cannot be bound. The server runs until the
 * process exits. */
struct http_server *http_server_open(struct event_loop *loop,
                                     const struct listen_addresses *addresses,
                                     http_request_handler *handler, void *context);
