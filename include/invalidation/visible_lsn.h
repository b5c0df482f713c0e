/*
 * Computes the visible LSN: every commit below it has been delivered by the replication stream, and
 * is visible to new snapshots. A load that starts now is therefore valid up to that LSN.
 *
 * Delivery alone is not enough. PostgreSQL flushes a commit record, which lets the WAL sender send
 * it, before it marks the transaction as ended, and may wait for a synchronous standby in between.
 * So a delivered commit stays unconfirmed until a snapshot shows that it has ended.
 */
#pragma once

#include "invalidation/xid_snapshot.h"

#include <stddef.h>
#include <stdint.h>

struct unconfirmed_commit {
    uint32_t xid;
    uint64_t lsn;
};

/* A zeroed struct is stopped. Other modules may read the first two fields. */
struct visible_lsn_tracker {
    uint64_t delivered_lsn;       /* every commit below it has been applied by the invalidator */
    struct xid_snapshot snapshot; /* the latest */

    struct unconfirmed_commit *unconfirmed; /* in LSN order */
    size_t unconfirmed_count;
    _Atomic uint64_t *output; /* nullptr while stopped */
};

/* Starts at the first LSN of a new stream. Keeps the visible LSN in *output until it is stopped. */
void visible_lsn_start(struct visible_lsn_tracker *tracker, uint64_t start_lsn,
                       _Atomic uint64_t *output);
/* Frees the tracker's memory. delivered_lsn keeps its value. */
void visible_lsn_stop(struct visible_lsn_tracker *tracker);

/* The stream has delivered every commit below `lsn`. */
void visible_lsn_record_progress(struct visible_lsn_tracker *tracker, uint64_t lsn);
/* The stream has delivered a commit, whose WAL record spans commit_lsn to end_lsn. */
void visible_lsn_record_commit(struct visible_lsn_tracker *tracker, uint32_t xid,
                               uint64_t commit_lsn, uint64_t end_lsn);
/* `text` is a pg_snapshot. Returns false if it is malformed. */
[[nodiscard]] bool visible_lsn_record_snapshot(struct visible_lsn_tracker *tracker,
                                               const char *text);
/* Whether a newer snapshot could advance the visible LSN. */
bool visible_lsn_needs_snapshot(const struct visible_lsn_tracker *tracker);
