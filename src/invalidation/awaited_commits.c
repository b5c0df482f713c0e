#include "invalidation/awaited_commits.h"

#include "base/memory.h"

#include <stdlib.h>
#include <string.h>

void awaited_commits_reset(struct awaited_commits *awaited)
{
    xid_snapshot_clear(&awaited->epoch_snapshot);
    free(awaited->xids);
    memset(awaited, 0, sizeof *awaited);
}

void awaited_commits_record_delivery(struct awaited_commits *awaited, uint32_t xid)
{
    awaited->delivered_xids[xid % DELIVERED_XID_TABLE_SIZE] = xid;
}

static void await_if_ended(struct awaited_commits *awaited, const struct xid_snapshot *snapshot,
                           uint32_t xid)
{
    if (xid_snapshot_has_ended(snapshot, xid))
        *ARRAY_PUSH(awaited->xids, awaited->xid_count) = xid;
}

void awaited_commits_begin_epoch(struct awaited_commits *awaited,
                                 const struct xid_snapshot *snapshot)
{
    struct xid_snapshot *previous = &awaited->epoch_snapshot;
    awaited->xid_count = 0;
    awaited->is_listed =
        previous->xmax != 0 && snapshot->xmax - previous->xmax <= MAX_XIDS_PER_EPOCH;
    if (awaited->is_listed) {
        for (size_t i = 0; i < previous->running_count; i++)
            await_if_ended(awaited, snapshot, previous->running_xids[i]);
        for (uint64_t xid = previous->xmax; xid < snapshot->xmax; xid++)
            await_if_ended(awaited, snapshot, (uint32_t)xid);
    }
    xid_snapshot_copy(previous, snapshot);
}

bool awaited_commits_are_delivered(struct awaited_commits *awaited)
{
    for (; awaited->xid_count > 0; awaited->xid_count--) {
        uint32_t xid = awaited->xids[awaited->xid_count - 1];
        if (awaited->delivered_xids[xid % DELIVERED_XID_TABLE_SIZE] != xid)
            return false;
    }
    return awaited->is_listed;
}
