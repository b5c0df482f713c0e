/*
 * Makes one client's reads wait for the barriers that promises 2 and 3 require. A barrier epoch
 * covers every request that had arrived when it was requested, so a pipeline waits only once. Each
 * `unsigned` below is a set of barrier kinds.
 */
#pragma once

#include "config/config.h"
#include "invalidation/barrier_wait_queue.h"

/* A zeroed struct with `waiter.done` set is ready for use. */
struct read_barrier {
    struct barrier_waiter waiter;
    unsigned awaited;   /* by the current read; 0 if it has not waited */
    unsigned exhausted; /* the current read has waited for these, and will not wait again */
    unsigned passed;    /* finished an epoch that covers the requests received so far */
    unsigned unneeded;  /* were not required for those requests, unless they are strict */
    bool has_new_input; /* since the current read began to wait */
};

enum read_barrier_status {
    READ_BARRIER_PASSED,
    READ_BARRIER_WAITING,
    READ_BARRIER_ROWS_BEHIND,    /* no existing entry can be trusted, but a new load can */
    READ_BARRIER_CATALOG_BEHIND, /* the read's plan cannot be trusted */
};

/* After READ_BARRIER_WAITING, waiter.done must call read_barrier_finish_wait, and then this is
 * called again. */
enum read_barrier_status read_barrier_check(struct read_barrier *barrier,
                                            struct barrier_wait_queue *queue,
                                            enum consistency consistency, int64_t max_lag);
void read_barrier_finish_wait(struct read_barrier *barrier, unsigned passed);
/* New requests have arrived, or the client has written, so earlier epochs cover nothing more. */
void read_barrier_record_input(struct read_barrier *barrier);
/* Makes the current read check and wait afresh. */
void read_barrier_restart(struct read_barrier *barrier);
void read_barrier_finish_read(struct read_barrier *barrier);
void read_barrier_cancel(struct read_barrier *barrier);
