#include "proxy/cancel_recovery.h"

#include "protocol/codec.h"

#include <assert.h>

static void set_state(struct cancel_recovery *recovery, enum recovery_state state)
{
    assert(state != RECOVERY_CLEANING_UP || recovery->state != RECOVERY_NONE);
    recovery->state = state;
}

void cancel_recovery_start(struct cancel_recovery *recovery, const struct server_connection *server,
                           bool is_error_forwarded)
{
    char skipped_type = server_connection_find_client_request(server);
    bool needs_sync =
        is_error_forwarded && (skipped_type == PqMsg_Query || skipped_type == PqMsg_FunctionCall);
    set_state(recovery, needs_sync ? RECOVERY_SYNC_DUE : RECOVERY_AWAITING_READY);
}

void cancel_recovery_send_due_sync(struct cancel_recovery *recovery,
                                   struct server_connection *server)
{
    if (recovery->state != RECOVERY_SYNC_DUE)
        return;
    /* Its ReadyForQuery is forwarded as the end of the skipped request's reply. */
    struct outstanding_request sync = {.type = PqMsg_Sync, .action = REPLY_FORWARD};
    wire_add_empty_message(server_connection_enqueue(server, sync), PqMsg_Sync);
    set_state(recovery, RECOVERY_AWAITING_READY);
}

bool cancel_recovery_record_ready(struct cancel_recovery *recovery,
                                  const struct server_connection *server)
{
    if (recovery->state == RECOVERY_NONE || server_connection_count_requests(server) > 0)
        return false;
    bool needs_cleanup = recovery->state != RECOVERY_CLEANING_UP && server->state == SERVER_SYNCED;
    set_state(recovery, needs_cleanup ? RECOVERY_CLEANING_UP : RECOVERY_NONE);
    return needs_cleanup;
}
