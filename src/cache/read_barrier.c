#include "cache/read_barrier.h"

/* Without the catalog a read can only be relayed, so it waits longer than for the rows barrier. */
static constexpr int64_t CATALOG_BARRIER_TIMEOUT = 250 * MILLISECOND;

enum read_barrier_status read_barrier_check(struct read_barrier *barrier,
                                            struct barrier_wait_queue *queue,
                                            enum consistency consistency, int64_t max_lag)
{
    unsigned relevant = (consistency == CONSISTENCY_UNTIL_EXPIRY ? BARRIER_CATALOG : BARRIER_BOTH) &
                        ~barrier->passed;
    unsigned required = relevant;
    if (consistency != CONSISTENCY_STRICT) {
        relevant &= ~barrier->unneeded;
        required = barriers_get_required(queue->barriers, relevant, max_lag);
    }
    if (required == 0)
        return READ_BARRIER_PASSED;
    unsigned awaited =
        required & ~barrier->exhausted &
        ~barriers_get_overdue(queue->barriers, BARRIER_ROWS, BARRIER_TIMEOUT) &
        ~barriers_get_overdue(queue->barriers, BARRIER_CATALOG, CATALOG_BARRIER_TIMEOUT);
    if (awaited == 0)
        return required & BARRIER_CATALOG ? READ_BARRIER_CATALOG_BEHIND : READ_BARRIER_ROWS_BEHIND;
    barrier->unneeded |= relevant & ~required;
    barrier->awaited = awaited;
    barrier_wait_start(queue, &barrier->waiter, awaited,
                       awaited == BARRIER_CATALOG ? CATALOG_BARRIER_TIMEOUT : BARRIER_TIMEOUT);
    return READ_BARRIER_WAITING;
}

void read_barrier_finish_wait(struct read_barrier *barrier, unsigned passed)
{
    barrier->passed |= passed;
    /* An epoch of the rows barrier can make the catalog barrier required. */
    if (passed & BARRIER_ROWS)
        barrier->unneeded = 0;
    /* A wait for both uses the shorter timeout, so the catalog barrier still gets its own. */
    barrier->exhausted |= barrier->awaited == BARRIER_CATALOG ? BARRIER_CATALOG : BARRIER_ROWS;
}

/* During a wait the reset is deferred, because the epoch does cover the waiting read. */
void read_barrier_record_input(struct read_barrier *barrier)
{
    barrier->has_new_input = barrier->awaited != 0;
    if (!barrier->has_new_input)
        barrier->passed = barrier->unneeded = 0;
}

void read_barrier_restart(struct read_barrier *barrier)
{
    barrier->passed = barrier->unneeded = barrier->exhausted = 0;
}

void read_barrier_finish_read(struct read_barrier *barrier)
{
    barrier->awaited = barrier->exhausted = 0;
    if (barrier->has_new_input)
        read_barrier_record_input(barrier);
}

void read_barrier_cancel(struct read_barrier *barrier)
{
    barrier_wait_cancel(&barrier->waiter);
    barrier->awaited = barrier->exhausted = 0;
    read_barrier_record_input(barrier);
}
