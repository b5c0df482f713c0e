/*
 * The times of purges. A purge deletes nothing: it records a time, and no node serves an entry
 * whose load started before that time. Row keys share slots, so a collision causes a miss.
 *
 * Times are by this machine's wall clock. `prefix_hash` is the stable hash of a prefix's name.
 */
#pragma once

#include "base/bytes.h"

#include <stdint.h>

struct purge_table;

struct purge_table *purge_table_new();

/* From any thread. */

/* `row_key` is in canonical form. */
void purge_table_purge_key(struct purge_table *table, uint64_t prefix_hash, struct bytes row_key);
void purge_table_purge_prefix(struct purge_table *table, uint64_t prefix_hash);
void purge_table_purge_all(struct purge_table *table);
/* Returns the time of the last purge that covers any of the length-prefixed `row_keys`. Returns 0
 * at once if no purge at all is as late as `not_before`. */
int64_t purge_table_get_time(const struct purge_table *table, uint64_t prefix_hash,
                             struct bytes row_keys, int64_t not_before);

/* For replication to peers, on one thread. */

/* Finds a purge that is marked as unsent, from about *slot onwards, and clears the mark. Returns
 * false at the end of the table. */
bool purge_table_take_unsent(struct purge_table *table, uint32_t *slot, int64_t *time);
void purge_table_mark_all_unsent(struct purge_table *table);
/* Applies a peer's purge. If it `is_recorded` in Redis, an earlier purge of this node in the same
 * slot no longer needs to be sent. */
void purge_table_merge(struct purge_table *table, uint32_t slot, int64_t time, bool is_recorded);
