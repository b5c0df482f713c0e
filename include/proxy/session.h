/* The life cycle and event handling of a session. session_state.h gives the overview. */
#pragma once

#include "frontend/login.h"
#include "proxy/session_state.h"

/* Takes ownership of everything in `login`. The session replaces `login_client` on its worker, and
 * frees itself when it has closed. */
void session_start(struct proxy_worker *proxy_worker, struct worker_client *login_client,
                   struct login_result *login);
/* Handles a CancelRequest, which PostgreSQL has received too. May free the session. */
void session_cancel(struct session *session);
/* Returns the text of the `state` column of SHOW CLIENTS. */
const char *session_describe_activity(const struct session *session);
