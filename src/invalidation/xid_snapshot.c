#include "invalidation/xid_snapshot.h"

#include "base/memory.h"

#include <stdlib.h>

bool xid_snapshot_parse(struct xid_snapshot *snapshot, const char *text)
{
    char *end;
    snapshot->xmin = strtoull(text, &end, 10);
    snapshot->xmax = *end == ':' ? strtoull(end + 1, &end, 10) : 0;
    snapshot->running_count = 0;
    while ((*end == ':' || *end == ',') && end[1])
        *ARRAY_PUSH(snapshot->running_xids, snapshot->running_count) =
            (uint32_t)strtoull(end + 1, &end, 10);
    return snapshot->xmax != 0;
}

void xid_snapshot_copy(struct xid_snapshot *target, const struct xid_snapshot *source)
{
    target->xmin = source->xmin;
    target->xmax = source->xmax;
    target->running_count = 0;
    for (size_t i = 0; i < source->running_count; i++)
        *ARRAY_PUSH(target->running_xids, target->running_count) = source->running_xids[i];
}

void xid_snapshot_clear(struct xid_snapshot *snapshot)
{
    free(snapshot->running_xids);
    *snapshot = (struct xid_snapshot){};
}

bool xid_snapshot_has_ended(const struct xid_snapshot *snapshot, uint32_t xid)
{
    if (snapshot->xmax == 0 || (int32_t)(xid - (uint32_t)snapshot->xmax) >= 0)
        return false;
    for (size_t i = 0; i < snapshot->running_count; i++)
        if (snapshot->running_xids[i] == xid)
            return false;
    return true;
}
