/*
 * Tracks the recovery after a cancel request or statement_timeout has hit an injected request.
 *
 * The server then skips its input until a Sync, including the client's request that followed. To
 * keep later requests from running in the wrong transaction state, nothing is sent beyond the Sync
 * or Query that ends the batch until the injected requests have succeeded or recovery is complete.
 */
#pragma once

#include "proxy/server_connection.h"

enum recovery_state {
    RECOVERY_NONE,
    RECOVERY_SYNC_DUE, /* the skipped request is a Query or FunctionCall, so no Sync follows it */
    RECOVERY_AWAITING_READY,
    RECOVERY_CLEANING_UP, /* statements that may be left on the server are being closed */
};

struct cancel_recovery {
    enum recovery_state state; /* changed only by set_state */
};

/* Call before the error is passed to server_connection_process_reply. If `is_error_forwarded`, the
 * client takes it for the failure of its next request. */
void cancel_recovery_start(struct cancel_recovery *recovery, const struct server_connection *server,
                           bool is_error_forwarded);
/* Sends the Sync if it is due. No request may be partly sent. */
void cancel_recovery_send_due_sync(struct cancel_recovery *recovery,
                                   struct server_connection *server);
/* Call after each ReadyForQuery. Returns true if the caller must now send the clean-up requests. */
[[nodiscard]] bool cancel_recovery_record_ready(struct cancel_recovery *recovery,
                                                const struct server_connection *server);

/* Whether the client's next message must wait for the outstanding replies. */
static inline bool cancel_recovery_blocks_requests(const struct cancel_recovery *recovery,
                                                   const struct server_connection *server)
{
    return server_connection_will_reply(server) &&
           (server->injected_count > 0 || recovery->state != RECOVERY_NONE);
}
