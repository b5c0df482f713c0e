#include "daemon/watchdog.h"

#include "base/log.h"
#include "base/memory.h"
#include "frontend/worker.h"

#include <systemd/sd-daemon.h>

constexpr unsigned CHECKS_PER_TIMEOUT = 8;
constexpr unsigned MISSED_CHECKS_BEFORE_ERROR = 4;

struct monitored_thread {
    struct task task;
    const char *name;
    struct event_loop *loop;
    atomic_bool is_ping_pending; /* `task` is in the thread's task queue */
    unsigned missed_check_count;
};

struct watchdog {
    struct monitored_thread threads[CONFIG_MAX_WORKERS + 2];
    size_t thread_count;
    struct event *timer;
    int64_t interval;
};

static void handle_ping(struct task *task)
{
    CONTAINER_OF(task, struct monitored_thread, task)->is_ping_pending = false;
}

/* Returns whether `thread` has responded to the previous ping, and if so sends the next one. */
static bool ping_thread(struct monitored_thread *thread)
{
    if (atomic_exchange(&thread->is_ping_pending, true)) {
        if (++thread->missed_check_count == MISSED_CHECKS_BEFORE_ERROR)
            log_error("%s thread is unresponsive, so watchdog notifications are suspended",
                      thread->name);
        return false;
    }
    thread->missed_check_count = 0;
    event_loop_post(thread->loop, &thread->task, handle_ping);
    return true;
}

static void check_threads(void *argument)
{
    struct watchdog *watchdog = argument;
    bool are_all_responsive = true;
    for (size_t i = 0; i < watchdog->thread_count; i++)
        are_all_responsive &= ping_thread(&watchdog->threads[i]);
    if (are_all_responsive)
        sd_notify(0, "WATCHDOG=1");
    timer_set(watchdog->timer, watchdog->interval);
}

static void add_thread(struct watchdog *watchdog, const char *name, struct event_loop *loop)
{
    watchdog->threads[watchdog->thread_count++] =
        (struct monitored_thread){.name = name, .loop = loop};
}

struct watchdog *watchdog_start(struct event_loop *loop, const struct database *database,
                                const struct worker_pool *pool)
{
    uint64_t timeout;
    if (sd_watchdog_enabled(0, &timeout) <= 0)
        return nullptr;
    struct watchdog *watchdog = memory_new(sizeof *watchdog);
    add_thread(watchdog, "the engine", database->shard->loop);
    add_thread(watchdog, "the monitor", database->invalidation->loop);
    for (unsigned i = 0; i < pool->worker_count; i++)
        add_thread(watchdog, "a worker", pool->workers[i]->loop);
    watchdog->interval = (int64_t)(timeout / CHECKS_PER_TIMEOUT);
    watchdog->timer = timer_new(loop, check_threads, watchdog);
    timer_set(watchdog->timer, 0);
    return watchdog;
}
