#include "loader/waiter.h"

#include "base/memory.h"

struct waiter *waiter_new(struct owned_request *owned, struct prefix_runtime *runtime,
                          struct freshness_requirement requirement)
{
    struct waiter *waiter = memory_new(sizeof *waiter);
    waiter->owned = owned;
    waiter->runtime = runtime;
    waiter->requirement = requirement;
    return waiter;
}

void waiter_free(struct waiter *waiter)
{
    owned_request_release(waiter->owned);
    entry_release(waiter->entry);
    free(waiter);
}

void waiter_set_callback(struct waiter *waiter, struct event_loop *loop,
                         void (*on_complete)(struct waiter *waiter), void *owner)
{
    waiter->loop = loop;
    waiter->on_complete = on_complete;
    waiter->owner = owner;
}

static void run_callback(struct task *task)
{
    struct waiter *waiter = CONTAINER_OF(task, struct waiter, task);
    waiter->on_complete(waiter);
}

void waiter_complete(struct waiter *waiter)
{
    if (waiter->loop)
        event_loop_post(waiter->loop, &waiter->task, run_callback);
    else
        waiter_free(waiter);
}

void *waiter_take_owner(struct waiter *waiter)
{
    void *owner = waiter->owner;
    waiter->owner = nullptr;
    if (!owner)
        waiter_free(waiter);
    return owner;
}

void waiter_abandon(struct waiter *waiter)
{
    if (waiter && waiter->owner) {
        waiter->owner = nullptr;
        waiter->is_abandoned = true;
    } else if (waiter) {
        waiter_free(waiter);
    }
}
