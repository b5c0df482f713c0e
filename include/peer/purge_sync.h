/*
 * Replicates purges between nodes. A purge is published, and also written to the purge record, a
 * Redis hash from slot to time, for nodes that were not subscribed. Each write increments the
 * record's version. A node that misses a version, or sees the version decrease, merges the record
 * with its own purges in both directions. On the loader thread.
 *
 * Each field of the record is authenticated. The version is not: it only decides when to merge.
 */
#pragma once

#include "peer/peer_channel.h"
#include "storage/purge_table.h"

struct purge_sync;

/* It sets channel->cache->is_synchronized after each merge. */
struct purge_sync *purge_sync_new(struct peer_channel *channel, struct purge_table *purges);
/* Clears is_synchronized and discards any merge in progress, because the namespace has changed. */
void purge_sync_reset(struct purge_sync *sync);
/* Makes the next purge_sync_check_record merge, because messages may have been lost. */
void purge_sync_require_merge(struct purge_sync *sync);
/* Reads the record's version, and merges if it is not the expected one. */
void purge_sync_check_record(struct purge_sync *sync);
/* Sends the purges that peers have not been told of. */
void purge_sync_send(struct purge_sync *sync);
void purge_sync_handle_message(struct purge_sync *sync, uint64_t version, struct bytes purges);
