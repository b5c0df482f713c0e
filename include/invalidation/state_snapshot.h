/*
 * Serializes and merges invalidation state. A new replication stream has no record of earlier
 * changes, so the node cannot use older entries in Redis until it has merged a peer's snapshot.
 *
 * The sender's state is complete from its tracked_since_lsn to its delivered LSN. If that range
 * reaches the receiver's tracked_since_lsn, the two ranges join. This holds for a snapshot of any
 * age: one that is too old does not reach it, and is ignored.
 */
#pragma once

#include "base/buffer.h"
#include "invalidation/database_state.h"

enum snapshot_usefulness {
    SNAPSHOT_USELESS,
    SNAPSHOT_TOO_EARLY, /* this node's stream must advance first */
    SNAPSHOT_USEFUL,
};

/* From any thread. */

/* Appends the tracked_since_lsn of each tracked table and keyspace. */
void state_snapshot_summarize(struct buffer *out, const struct database_state *state);
/* Returns how useful a snapshot of `state` would be to the peer that sent peer_summary. */
enum snapshot_usefulness state_snapshot_evaluate(const struct database_state *state,
                                                 struct bytes peer_summary);

/* On the invalidation thread. */

/* Fills the empty `out`. Leaves it empty if the stream is not running. */
void state_snapshot_write(struct buffer *out, const struct database_state *state,
                          uint64_t delivered_lsn);
/* `snapshot` may be corrupt, outdated, or from another database. */
enum snapshot_usefulness state_snapshot_merge(struct database_state *state, uint64_t delivered_lsn,
                                              struct bytes snapshot);
