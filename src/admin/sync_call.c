#include "admin/sync_call.h"

#include "base/epoch.h"
#include "base/memory.h"
#include "proxy/proxy.h"

#include <semaphore.h>

struct sync_call {
    struct task task;
    void (*callback)(void *argument);
    void *argument;
    sem_t done;
};

struct worker_call {
    void (*callback)(void *argument, struct proxy_worker *worker);
    void *argument;
    struct proxy_worker *worker;
};

static void run_sync_call(struct task *task)
{
    struct sync_call *request = CONTAINER_OF(task, struct sync_call, task);
    epoch_enter();
    request->callback(request->argument);
    epoch_leave();
    sem_post(&request->done);
}

void event_loop_call_sync(struct event_loop *loop, void (*callback)(void *argument), void *argument)
{
    struct sync_call request = {.callback = callback, .argument = argument};
    sem_init(&request.done, 0, 0);
    event_loop_post(loop, &request.task, run_sync_call);
    while (sem_wait(&request.done) != 0)
        continue;
    sem_destroy(&request.done);
}

static void run_worker_call(void *argument)
{
    struct worker_call *request = argument;
    request->callback(request->argument, request->worker);
}

void proxy_workers_call_sync(const struct proxy *proxy,
                             void (*callback)(void *argument, struct proxy_worker *worker),
                             void *argument)
{
    for (unsigned i = 0; i < proxy->pool->worker_count; i++)
        event_loop_call_sync(proxy->pool->workers[i]->loop, run_worker_call,
                             &(struct worker_call){callback, argument, proxy->workers[i]});
}
