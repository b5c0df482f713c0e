#include "invalidation/visible_lsn.h"

#include "base/memory.h"

#include <stdlib.h>

static void publish_visible_lsn(const struct visible_lsn_tracker *tracker)
{
    if (tracker->output)
        *tracker->output =
            tracker->unconfirmed_count > 0 ? tracker->unconfirmed[0].lsn : tracker->delivered_lsn;
}

void visible_lsn_start(struct visible_lsn_tracker *tracker, uint64_t start_lsn,
                       _Atomic uint64_t *output)
{
    visible_lsn_stop(tracker);
    tracker->delivered_lsn = start_lsn;
    tracker->output = output;
    publish_visible_lsn(tracker);
}

void visible_lsn_stop(struct visible_lsn_tracker *tracker)
{
    xid_snapshot_clear(&tracker->snapshot);
    free(tracker->unconfirmed);
    *tracker = (struct visible_lsn_tracker){.delivered_lsn = tracker->delivered_lsn};
}

void visible_lsn_record_progress(struct visible_lsn_tracker *tracker, uint64_t lsn)
{
    if (lsn <= tracker->delivered_lsn)
        return;
    tracker->delivered_lsn = lsn;
    publish_visible_lsn(tracker);
}

void visible_lsn_record_commit(struct visible_lsn_tracker *tracker, uint32_t xid,
                               uint64_t commit_lsn, uint64_t end_lsn)
{
    if (!xid_snapshot_has_ended(&tracker->snapshot, xid))
        *ARRAY_PUSH(tracker->unconfirmed, tracker->unconfirmed_count) =
            (struct unconfirmed_commit){xid, commit_lsn};
    visible_lsn_record_progress(tracker, end_lsn);
}

bool visible_lsn_record_snapshot(struct visible_lsn_tracker *tracker, const char *text)
{
    if (!xid_snapshot_parse(&tracker->snapshot, text))
        return false;
    size_t kept_count = 0;
    for (size_t i = 0; i < tracker->unconfirmed_count; i++)
        if (!xid_snapshot_has_ended(&tracker->snapshot, tracker->unconfirmed[i].xid))
            tracker->unconfirmed[kept_count++] = tracker->unconfirmed[i];
    tracker->unconfirmed_count = kept_count;
    publish_visible_lsn(tracker);
    return true;
}

bool visible_lsn_needs_snapshot(const struct visible_lsn_tracker *tracker)
{
    return tracker->unconfirmed_count > 0;
}
