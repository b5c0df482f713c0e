/* The requests that Seawall injects into a client's server connection. They use a reserved name, so
 * the client's unnamed statement and portal are not affected. internal_reply.h handles the replies.
 */
#pragma once

#include "proxy/session_state.h"

/* The next five require an idle server connection. */

/* Queries the session context, after reconciling the prepared statements if that is needed. */
void internal_query_fetch_context(struct session *session, const struct catalog *catalog);
/* Sends the Parse of every deferred named statement, each in a batch of its own. */
void internal_query_prepare_deferred(struct session *session, bool includes_unnamed);
/* Replays what has been answered locally in the current transaction. The client's request can
 * follow at once, in the same batch. */
void internal_query_sync_server_state(struct session *session);
/* Opens a transaction and fails it. The client's request must wait for the result: if the BEGIN is
 * cancelled, the request would run outside a transaction. */
void internal_query_replay_failed_transaction(struct session *session);
void internal_query_send_sync(struct session *session);

/* Sends the statement's Parse again, and compares the description with the one that the client was
 * sent. An error is forwarded to the client. */
void internal_query_reprepare(struct session *session, struct prepared_statement *statement);
/* Stores the server's description in `statement`, whose Parse has just been relayed. */
void internal_query_describe(struct session *session, struct prepared_statement *statement);
/* Prepares an empty statement under `name`, so that a DEALLOCATE of it succeeds. */
void internal_query_create_placeholder(struct session *session, const char *name);
/* Makes the server raise an error, which aborts its transaction. */
void internal_query_raise_error(struct session *session, enum reply_action action);
/* Closes the statements that a cancelled injected request may have left on the server. */
void internal_query_clean_up(struct session *session);
