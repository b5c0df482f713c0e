#include "invalidation/barrier_wait_queue.h"

#include "base/clock.h"
#include "base/memory.h"

static constexpr int64_t DEADLINE_CHECK_INTERVAL = 10 * MILLISECOND;

static unsigned get_passed_kinds(const struct barrier_wait_queue *queue,
                                 const struct barrier_waiter *waiter)
{
    unsigned passed = 0;
    for (unsigned i = 0; i < BARRIER_COUNT; i++)
        if (waiter->kinds & 1U << i &&
            barriers_has_finished_epoch(queue->barriers, 1U << i, waiter->epochs[i]))
            passed |= 1U << i;
    return passed;
}

static void schedule_deadline_check(struct barrier_wait_queue *queue)
{
    if (!evtimer_pending(queue->deadline_timer, nullptr))
        timer_set(queue->deadline_timer, DEADLINE_CHECK_INTERVAL);
}

/* A `done` callback may start or cancel any wait, so the waiters first move to a separate list. */
static void release_waiters(void *argument)
{
    struct barrier_wait_queue *queue = argument;
    struct barrier_waiter_list released = LIST_HEAD_INITIALIZER(released);
    int64_t now = clock_now();
    for (struct barrier_waiter *waiter = LIST_FIRST(&queue->waiters), *next; waiter;
         waiter = next) {
        next = LIST_NEXT(waiter, list_entry);
        if (get_passed_kinds(queue, waiter) == waiter->kinds || now >= waiter->deadline) {
            LIST_REMOVE(waiter, list_entry);
            LIST_INSERT_HEAD(&released, waiter, list_entry);
        }
    }
    for (struct barrier_waiter *waiter; (waiter = LIST_FIRST(&released));) {
        barrier_wait_cancel(waiter);
        waiter->done(waiter, get_passed_kinds(queue, waiter));
    }
    queue->listener.is_enabled = !LIST_EMPTY(&queue->waiters);
    if (!LIST_EMPTY(&queue->waiters))
        schedule_deadline_check(queue);
}

static void on_epoch_finished(struct barrier_listener *listener)
{
    release_waiters(CONTAINER_OF(listener, struct barrier_wait_queue, listener));
}

struct barrier_wait_queue *barrier_wait_queue_new(struct barrier_set *barriers,
                                                  struct event_loop *loop)
{
    struct barrier_wait_queue *queue = memory_new(sizeof *queue);
    queue->barriers = barriers;
    queue->listener.loop = loop;
    queue->listener.on_epoch_finished = on_epoch_finished;
    queue->deadline_timer = timer_new(loop, release_waiters, queue);
    barriers_add_listener(barriers, &queue->listener);
    return queue;
}

void barrier_wait_start(struct barrier_wait_queue *queue, struct barrier_waiter *waiter,
                        unsigned kinds, int64_t timeout)
{
    waiter->is_waiting = true;
    waiter->kinds = kinds;
    waiter->deadline = clock_now() + timeout;
    LIST_INSERT_HEAD(&queue->waiters, waiter, list_entry);
    /* Before the request, since the epoch may finish immediately on another thread. */
    queue->listener.is_enabled = true;
    for (unsigned i = 0; i < BARRIER_COUNT; i++)
        if (kinds & 1U << i)
            waiter->epochs[i] = barriers_request_epoch(queue->barriers, 1U << i);
    schedule_deadline_check(queue);
}

void barrier_wait_cancel(struct barrier_waiter *waiter)
{
    if (waiter->is_waiting)
        LIST_REMOVE(waiter, list_entry);
    waiter->is_waiting = false;
}
