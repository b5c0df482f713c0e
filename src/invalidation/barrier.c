#include "invalidation/barrier.h"

#include "base/atomics.h"
#include "base/memory.h"

#include <assert.h>

static unsigned get_index(enum barrier_kind kind)
{
    return kind == BARRIER_CATALOG;
}

void barriers_init(struct barrier_set *set, struct event_loop *loop)
{
    for (unsigned i = 0; i < BARRIER_COUNT; i++) {
        set->barriers[i].required_epoch = 1;
        set->barriers[i].loop = loop;
    }
}

unsigned barriers_get_required(const struct barrier_set *set, unsigned kinds, int64_t max_lag)
{
    int64_t min_began_at = clock_now() - max_lag;
    unsigned required = 0;
    for (unsigned i = 0; i < BARRIER_COUNT; i++) {
        const struct barrier *barrier = &set->barriers[i];
        int64_t required_epoch = barrier->required_epoch;
        if (barrier->finished_epoch < required_epoch ||
            barrier->finished_epoch_began_at < min_began_at)
            required |= 1U << i;
    }
    return required & kinds;
}

unsigned barriers_get_overdue(const struct barrier_set *set, unsigned kinds, int64_t timeout)
{
    unsigned overdue = 0;
    for (unsigned i = 0; i < BARRIER_COUNT; i++) {
        int64_t running_since = set->barriers[i].running_since;
        if (running_since != 0 && clock_now() - running_since > timeout)
            overdue |= 1U << i;
    }
    return overdue & kinds;
}

int64_t barriers_get_lag(const struct barrier_set *set, enum barrier_kind kind)
{
    int64_t began_at = set->barriers[get_index(kind)].finished_epoch_began_at;
    return began_at ? clock_now() - began_at : 0;
}

static bool is_idle(const struct barrier *barrier)
{
    return barrier->begun_epoch == barrier->finished_epoch;
}

static void begin_requested_epochs(struct barrier *barrier)
{
    if (barrier->is_beginning)
        return;
    barrier->is_beginning = true;
    while (is_idle(barrier) && barrier->requested_epoch > barrier->finished_epoch) {
        barrier->running_since = clock_now();
        barrier->begun_epoch++;
        barrier->begin_epoch(barrier->owner);
    }
    barrier->is_beginning = false;
}

static void on_epoch_requested(struct task *task)
{
    struct barrier *barrier = CONTAINER_OF(task, struct barrier, task);
    barrier->is_task_posted = false;
    begin_requested_epochs(barrier);
}

int64_t barriers_request_epoch(struct barrier_set *set, enum barrier_kind kind)
{
    struct barrier *barrier = &set->barriers[get_index(kind)];
    int64_t epoch = barrier->begun_epoch + 1;
    atomic_store_max(&barrier->requested_epoch, epoch);
    /* A running epoch needs no task: it reads requested_epoch after it sets finished_epoch. */
    if (is_idle(barrier) && !atomic_exchange(&barrier->is_task_posted, true))
        event_loop_post(barrier->loop, &barrier->task, on_epoch_requested);
    return epoch;
}

bool barriers_has_finished_epoch(const struct barrier_set *set, enum barrier_kind kind,
                                 int64_t epoch)
{
    return set->barriers[get_index(kind)].finished_epoch >= epoch;
}

void barriers_require(struct barrier_set *set, unsigned kinds)
{
    for (unsigned i = 0; i < BARRIER_COUNT; i++)
        if (kinds & 1U << i)
            atomic_store_max(&set->barriers[i].required_epoch,
                             barriers_request_epoch(set, 1U << i));
}

void barriers_require_lazily(struct barrier_set *set, unsigned kinds)
{
    for (unsigned i = 0; i < BARRIER_COUNT; i++)
        if (kinds & 1U << i)
            atomic_store_max(&set->barriers[i].required_epoch, set->barriers[i].begun_epoch + 1);
}

void barriers_record_write(struct barrier_set *set)
{
    if (!set->has_writes)
        set->has_writes = true;
}

bool barriers_consume_writes(struct barrier_set *set)
{
    return atomic_exchange(&set->has_writes, false);
}

void barriers_add_listener(struct barrier_set *set, struct barrier_listener *listener)
{
    listener->next = set->listeners;
    while (!atomic_compare_exchange_weak(&set->listeners, &listener->next, listener))
        continue;
}

void barriers_set_runner(struct barrier_set *set, enum barrier_kind kind,
                         void (*begin_epoch)(void *owner), void *owner)
{
    set->barriers[get_index(kind)].begin_epoch = begin_epoch;
    set->barriers[get_index(kind)].owner = owner;
}

void barriers_run_epoch(struct barrier_set *set, enum barrier_kind kind)
{
    struct barrier *barrier = &set->barriers[get_index(kind)];
    atomic_store_max(&barrier->requested_epoch, barrier->begun_epoch + 1);
    begin_requested_epochs(barrier);
}

static void notify_listener(struct task *task)
{
    struct barrier_listener *listener = CONTAINER_OF(task, struct barrier_listener, task);
    listener->is_task_posted = false;
    listener->on_epoch_finished(listener);
}

void barriers_finish_epoch(struct barrier_set *set, enum barrier_kind kind)
{
    struct barrier *barrier = &set->barriers[get_index(kind)];
    assert(!is_idle(barrier));
    barrier->finished_epoch_began_at = atomic_exchange(&barrier->running_since, 0);
    barrier->finished_epoch++;
    for (struct barrier_listener *listener = set->listeners; listener; listener = listener->next)
        if (listener->is_enabled && !atomic_exchange(&listener->is_task_posted, true))
            event_loop_post(listener->loop, &listener->task, notify_listener);
    begin_requested_epochs(barrier);
}
