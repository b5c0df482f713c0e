/*
 * Lets an epoch of the rows barrier finish without comparing LSNs. It lists the transactions that
 * ended between the snapshots of the previous epoch and of this one, and tells whether the
 * replication stream has delivered them all.
 */
#pragma once

#include "invalidation/xid_snapshot.h"

#include <stddef.h>
#include <stdint.h>

constexpr size_t DELIVERED_XID_TABLE_SIZE = 1 << 16;
/* If more xids than this were assigned between two epochs, they are not listed. */
constexpr uint64_t MAX_XIDS_PER_EPOCH = 4096;

/* A zeroed struct is ready for a new stream. */
struct awaited_commits {
    struct xid_snapshot epoch_snapshot;
    bool is_listed;
    uint32_t *xids; /* ended, and not yet found in delivered_xids */
    size_t xid_count;
    /* Indexed by xid modulo the size. A collision only makes a transaction look undelivered. */
    uint32_t delivered_xids[DELIVERED_XID_TABLE_SIZE];
};

/* Frees the memory and zeroes the struct. */
void awaited_commits_reset(struct awaited_commits *awaited);
void awaited_commits_record_delivery(struct awaited_commits *awaited, uint32_t xid);
/* The previous epoch must have finished. */
void awaited_commits_begin_epoch(struct awaited_commits *awaited,
                                 const struct xid_snapshot *snapshot);
/* Stays false if the transactions are not listed, or if one of them is never delivered because it
 * aborted or changed no published table. */
bool awaited_commits_are_delivered(struct awaited_commits *awaited);
