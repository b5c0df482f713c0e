/*
 * Polls, on a connection of its own, how much WAL the slot retains and which write transactions
 * are open. It enforces max_wal_retention, and reports the transaction that delays caching.
 */
#pragma once

#include "invalidation/invalidation.h"
#include "invalidation/open_transactions.h"
#include "invalidation/slot.h"
#include "postgres/libpq_connection.h"

struct slot_monitor;

struct slot_monitor_callbacks {
    /* Returns false, after closing the monitor, if the connection reached another server. */
    bool (*check_server)(void *owner, const struct libpq_connection *connection);
    /* Closes the replication connection, and creates no slot until resume_stream. */
    void (*suspend_stream)(void *owner);
    void (*resume_stream)(void *owner);
    /* Closes the monitor, whose connection has failed. */
    void (*fail_stream)(void *owner, const char *reason);
};

struct slot_status {
    uint64_t retained_bytes;
    uint64_t max_retained_bytes;     /* max_wal_retention, with `auto` resolved */
    uint64_t drop_count;             /* slots dropped for exceeding it */
    struct open_transaction blocker; /* the oldest transaction, while it delays caching */
};

struct slot_monitor *slot_monitor_new(struct invalidation *invalidation, const struct slot *slot,
                                      const struct slot_monitor_callbacks *callbacks, void *owner);
/* Does nothing if the monitor is open. */
void slot_monitor_open(struct slot_monitor *monitor, const char *conninfo);
/* Also cancels a pending resume_stream. */
void slot_monitor_close(struct slot_monitor *monitor);
/* Calls suspend_stream, and resume_stream once the transactions that are open now have ended. */
void slot_monitor_suspend_stream(struct slot_monitor *monitor);
/* From any thread. */
struct slot_status slot_monitor_get_status(struct slot_monitor *monitor);
