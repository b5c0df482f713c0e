/* Applies the client's timeout settings while its backend is idle and so cannot apply them: the
 * timeouts of a read that waits for the cache, and a keepalive against idle_session_timeout. */
#pragma once

#include "proxy/session_state.h"

/* Starts the timers that the session's state calls for. Call at the end of each run. */
void session_timers_update(struct session *session);
/* Call for each ReadyForQuery from the server. */
void session_timers_record_ready(struct session *session);
void session_timers_free(struct session_timers *timers);
