/*
 * Runs the epochs of the rows barrier. Its connection also takes the snapshots that advance the
 * visible LSN, and that show when old transactions have ended.
 *
 * An epoch takes a snapshot, and then reads the WAL insert LSN. It must not finish before the
 * replication stream has delivered every commit that was visible when it began. Either of two
 * conditions proves that:
 *
 * 1. The stream has reached the insert LSN. A transaction writes its commit record before it
 *    becomes visible, so the record of each such commit lies below that LSN, and the stream
 *    delivers commits in LSN order.
 * 2. The stream has delivered every transaction that ended between the previous epoch's snapshot
 *    and this one's (awaited_commits). The previous epoch covered those that ended earlier.
 *
 * The WAL sender reads only flushed WAL, and an asynchronous commit is visible before it is
 * flushed. So if the stream stops short of the insert LSN, the barrier commits a logical message,
 * which flushes the WAL. On an idle database condition 2 holds immediately, and nothing is written.
 *
 * While no stream is running, every required LSN is LSN_UNKNOWN, so an epoch finishes immediately.
 */
#pragma once

#include "invalidation/invalidation.h"
#include "invalidation/replication_stream.h"
#include "invalidation/visible_lsn.h"
#include "postgres/libpq_connection.h"

struct wal_barrier;

struct wal_barrier_callbacks {
    /* Returns false, after closing the barrier, if the connection reached another server. */
    bool (*check_server)(void *owner, const struct libpq_connection *connection);
    /* The barrier is connected, and the replication stream may be opened. */
    void (*on_ready)(void *owner);
    /* Must close the barrier. */
    void (*on_failed)(void *owner, const char *reason);
};

/* Registers itself as the runner of BARRIER_ROWS. */
struct wal_barrier *wal_barrier_new(struct invalidation *invalidation,
                                    struct visible_lsn_tracker *tracker,
                                    struct replication_stream *stream,
                                    const struct wal_barrier_callbacks *callbacks, void *owner);
void wal_barrier_open(struct wal_barrier *barrier, const char *conninfo);
/* Finishes the current epoch, so the published state must already track no table. */
void wal_barrier_close(struct wal_barrier *barrier);

/* The stream has delivered the commit of `xid`. */
void wal_barrier_record_commit(struct wal_barrier *barrier, uint32_t xid);
/* Finishes the epoch if it can, and sends the next query. Call it after the stream's input. */
void wal_barrier_advance(struct wal_barrier *barrier);
/* Calls database_state_start_tracking once the transactions that are open now have ended. */
void wal_barrier_wait_for_old_transactions(struct wal_barrier *barrier);
