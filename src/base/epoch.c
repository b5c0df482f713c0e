#include "base/epoch.h"

#include "base/memory.h"

#include <stdatomic.h>
#include <stdint.h>
#include <string.h>

struct epoch_thread {
    alignas(64) _Atomic uint64_t entry_epoch; /* 0 outside a critical section */
    struct epoch_thread *next;
};

struct retired_object {
    void *object;
    void (*release)(void *object);
    uint64_t epoch;
};

static _Atomic uint64_t global_epoch = 1;
static _Atomic(struct epoch_thread *) threads;

static thread_local struct epoch_thread *current_thread;
static thread_local unsigned nesting_depth;
static thread_local struct retired_object *retired; /* oldest first */
static thread_local size_t retired_count;

static void register_thread(void)
{
    current_thread = memory_new_aligned(alignof(struct epoch_thread), sizeof *current_thread);
    current_thread->next = threads;
    while (!atomic_compare_exchange_weak(&threads, &current_thread->next, current_thread))
        continue;
}

void epoch_enter(void)
{
    if (nesting_depth++ > 0)
        return;
    if (!current_thread)
        register_thread();
    atomic_store(&current_thread->entry_epoch, atomic_load(&global_epoch));
}

void epoch_leave(void)
{
    if (--nesting_depth == 0)
        atomic_store_explicit(&current_thread->entry_epoch, 0, memory_order_release);
}

void epoch_retire(void *object, void (*release)(void *object))
{
    *ARRAY_PUSH(retired, retired_count) =
        (struct retired_object){object, release, atomic_load(&global_epoch)};
}

void epoch_collect(void)
{
    if (retired_count == 0)
        return;
    uint64_t min_epoch = atomic_fetch_add(&global_epoch, 1) + 1;
    for (struct epoch_thread *thread = threads; thread; thread = thread->next) {
        uint64_t entry_epoch = atomic_load(&thread->entry_epoch);
        if (entry_epoch != 0 && entry_epoch < min_epoch)
            min_epoch = entry_epoch;
    }
    size_t released_count = 0;
    for (; released_count < retired_count && retired[released_count].epoch < min_epoch;
         released_count++)
        retired[released_count].release(retired[released_count].object);
    retired_count -= released_count;
    memmove(retired, retired + released_count, retired_count * sizeof *retired);
}
