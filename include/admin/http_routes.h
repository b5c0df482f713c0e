/* The HTTP endpoints: /healthz, /readyz, the metrics and the status page. */
#pragma once

#include <event2/http.h>

/* An http_request_handler, whose `daemon` is a struct daemon_handle. Runs on the main thread. */
void http_route_request(struct evhttp_request *request, void *daemon);
