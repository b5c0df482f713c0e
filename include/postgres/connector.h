/* Opens a stream to PostgreSQL, ready for a startup packet or a cancel request. */
#pragma once

#include "net/stream.h"
#include "postgres/server_options.h"

/* These request codes take the position of the protocol version in a startup packet. */
constexpr int CANCEL_REQUEST_CODE = 80877102;
constexpr int NEGOTIATE_SSL_CODE = 80877103;
constexpr int NEGOTIATE_GSS_CODE = 80877104;

struct connector;

/* On success `stream` is set, and the callback must set its `notify` and `owner`. On failure it is
 * nullptr and `error` is the reason. */
typedef void connector_callback(void *owner, struct stream *stream, const char *error);

/*
 * Connects to the known primary of `server_options` or, if there is none, tries each of its hosts
 * in order. `use_fallback_sslmode` selects the second attempt of sslmode `allow` (TLS) or `prefer`
 * (plaintext). `server_options` must outlive the attempt. `done` runs in a later iteration of
 * `loop`, and the returned object is freed after it.
 */
struct connector *connector_start(struct event_loop *loop,
                                  const struct server_options *server_options,
                                  bool use_fallback_sslmode, connector_callback *done, void *owner);
/* Prevents `done` from running. Accepts nullptr. */
void connector_cancel(struct connector *connector);
/* Whether a login that pg_hba.conf rejected on `stream` can be retried with
 * `use_fallback_sslmode`. */
bool connector_has_fallback_sslmode(const struct server_options *server_options,
                                    const struct stream *stream);
