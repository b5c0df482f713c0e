/* A PostgreSQL MVCC snapshot (pg_snapshot): which transactions had ended when it was taken. */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* In a zeroed struct no transaction has ended. */
struct xid_snapshot {
    /* These 64-bit transaction ids do not wrap around, unlike those of the replication stream. */
    uint64_t xmin; /* every lower one has ended */
    uint64_t xmax; /* none from this one on has ended; 0 if there is no snapshot */
    uint32_t *running_xids;
    size_t running_count;
};

/* Replaces the content of `snapshot`. Returns false unless `text` is like "10:20:10,14,15". */
[[nodiscard]] bool xid_snapshot_parse(struct xid_snapshot *snapshot, const char *text);
void xid_snapshot_copy(struct xid_snapshot *target, const struct xid_snapshot *source);
/* Frees the memory and zeroes the struct. */
void xid_snapshot_clear(struct xid_snapshot *snapshot);
/* `xid` must be within 2^31 of xmax, which PostgreSQL guarantees for recent transactions. */
bool xid_snapshot_has_ended(const struct xid_snapshot *snapshot, uint32_t xid);
