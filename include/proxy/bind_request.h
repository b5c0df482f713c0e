/* Builds cache requests from Bind messages. */
#pragma once

#include "protocol/messages.h"
#include "proxy/session_state.h"

/* Returns false if the parameter or format counts of `bind` do not match `statement`. */
[[nodiscard]] bool bind_request_build(struct request *request,
                                      const struct prepared_statement *statement,
                                      const struct cache_plan *plan, const struct wire_bind *bind);
/* Starts the loads of the pipelined reads at the start of `input`, which follows a Bind of
 * `current` that has missed the cache. */
void bind_request_prefetch(struct session *session, const struct prepared_statement *current,
                           struct bytes input, const struct catalog *catalog);
