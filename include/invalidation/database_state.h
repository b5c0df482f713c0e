/*
 * What the node knows of the database: a catalog, and the LSN at which each table and row key was
 * last invalidated. An entry is fresh if its valid LSN is at least that of all that it depends on.
 *
 * Only the invalidation thread writes. A reader checks the barriers first, and then gets the state
 * inside an epoch critical section (base/epoch.h).
 */
#pragma once

#include "catalog/catalog.h"
#include "invalidation/bloom_filter.h"
#include "invalidation/lsn.h"

#include <stdatomic.h>

constexpr size_t INVALIDATION_TABLE_SIZE = 1 << 21;

/* There is one for each run of the replication stream. Successive states share it. */
struct invalidation_table {
    unsigned reference_count;
    _Atomic uint64_t visible_lsn; /* see visible_lsn.h */
    /* Indexed by a row key's hash modulo the size. A collision only causes an extra miss. */
    _Atomic uint64_t key_lsns[INVALIDATION_TABLE_SIZE];
};

struct table_state {
    _Atomic uint64_t tracked_since_lsn; /* every later change is recorded; or LSN_UNKNOWN */
    _Atomic uint64_t changed_lsn;       /* of the last change to any row */
    /* It is published, but transactions that began before that may still commit changes that the
     * stream omits. */
    bool awaits_old_transactions;
};

/* Why the last scan built no filter. Readiness does not wait for an interrupted scan. */
enum scan_interruption {
    SCAN_NOT_INTERRUPTED,
    SCAN_YIELDED,
    SCAN_FAILED,
};

/* The state of the row keys of one prefix. */
struct keyspace_state {
    _Atomic uint64_t tracked_since_lsn; /* raised by a change whose row keys are not known */
    _Atomic(struct bloom_filter *) filter;
    /* Owned by bloom_builder, which abandons its scan if this is set to nullptr. */
    struct bloom_filter *pending_filter;
    int64_t next_scan_at;
    _Atomic enum scan_interruption scan_interruption;
};

struct database_state {
    struct catalog *catalog;
    struct invalidation_table *invalidation_table; /* nullptr while the stream is not running */
    bool has_stream_failed;                        /* the last attempt to start it failed */
    struct table_state *tables;                    /* parallel to catalog->tables */
    struct keyspace_state *keyspaces;              /* parallel to catalog->resolved_prefixes */
};

/* Returns the lowest valid LSN of a fresh entry that depends on the row keys with `key_hashes` and
 * on every row of `tables`. */
uint64_t database_state_get_required_lsn(const struct database_state *state,
                                         const struct resolved_prefix *resolved_prefix,
                                         const uint64_t *key_hashes, size_t key_count,
                                         const struct table *const *tables, size_t table_count);
/* Whether reads of the prefix can be served from the cache. */
bool database_state_is_caching(const struct database_state *state,
                               const struct resolved_prefix *resolved_prefix);
/* Whether every table is tracked and the first Bloom filters are built, except where that has
 * failed. */
bool database_state_is_initialized(const struct database_state *state);

/* On the invalidation thread. */

bool database_state_awaits_old_transactions(const struct database_state *state);
/* Starts to track, from `lsn`, the tables that awaited old transactions. */
void database_state_start_tracking(struct database_state *state, uint64_t lsn);
/* Discards both the filter and the pending filter. */
void keyspace_state_drop_filter(struct keyspace_state *keyspace);
