/* Sends a CancelRequest, and waits until the server has acted on it. */
#pragma once

#include "base/bytes.h"
#include "base/event_loop.h"
#include "postgres/server_options.h"

struct cancel_request;

/* `error` is nullptr if the request was delivered. The request is already freed. */
typedef void cancel_request_callback(void *owner, const char *error);

/* `cancel_key` is the body of a BackendKeyData. `options` must outlive the request. */
struct cancel_request *cancel_request_start(struct event_loop *loop,
                                            const struct server_options *options,
                                            struct bytes cancel_key,
                                            cancel_request_callback *on_done, void *owner);
/* Frees the request without calling its callback. Accepts nullptr. */
void cancel_request_abandon(struct cancel_request *request);
