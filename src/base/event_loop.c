#include "base/event_loop.h"

#include "base/clock.h"
#include "base/log.h"
#include "base/memory.h"

#include <assert.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/queue.h>
#include <unistd.h>

/* The SQL parser recurses: it needs about 200 bytes of stack for each byte of a statement. */
constexpr size_t STACK_SIZE = (size_t)64 << 20;

constexpr int MAX_DEFERRED_WAKEUPS = 8;
constexpr int MAX_BUSY_POLL_DURATION =
    30; /* microseconds; about the cost of a sleep and a wake-up */
constexpr int BUSY_POLL_BACKOFF_ITERATIONS = 16;

struct event_loop {
    const char *name;
    bool busy_poll_requested; /* during this iteration */
    sem_t stopped;
    struct event_base *base;
    struct event *wakeup_event;
    _Atomic(struct task *) task_queue; /* newest first */
    struct task stop_task;
    /* Loops to wake at the end of this iteration, so that a batch of tasks costs one wake-up. */
    struct event_loop *deferred_wakeups[MAX_DEFERRED_WAKEUPS];
    size_t deferred_wakeup_count;
    struct offload_queue *offload_queues;
};

/* One call of event_loop_offload. */
struct offload {
    struct task task;
    STAILQ_ENTRY(offload) list_entry;
    struct offload_queue *queue;
    pthread_t thread;
    bool has_thread;
    void (*done)(void *argument);
    void *argument;
};

/* A loop's offloads that share one `work` function. Only the loop's thread modifies it. */
struct offload_queue {
    struct offload_queue *next;
    struct event_loop *loop;
    void (*work)(void *argument);
    unsigned running_count;
    STAILQ_HEAD(, offload) waiting;
};

struct timer {
    void (*callback)(void *argument);
    void *argument;
};

static thread_local struct event_loop *current_loop;
static atomic_uint unfinished_offload_count;

static void run_tasks(evutil_socket_t, short, void *argument)
{
    struct event_loop *loop = argument;
    struct task *oldest = nullptr;
    for (struct task *task = atomic_exchange(&loop->task_queue, nullptr), *next; task;
         task = next) {
        next = task->next;
        task->next = oldest;
        oldest = task;
    }
    for (struct task *task = oldest, *next; task; task = next) {
        next = task->next;
        task->run(task);
    }
}

struct event_loop *event_loop_new(const char *name)
{
    struct event_loop *loop = memory_new(sizeof *loop);
    struct event_config *options = event_config_new();
    event_config_set_flag(options, EVENT_BASE_FLAG_NOLOCK | EVENT_BASE_FLAG_IGNORE_ENV);
    loop->name = name;
    loop->base = event_base_new_with_config(options);
    event_config_free(options);
    int descriptor = eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC);
    assert(loop->base && descriptor >= 0);
    /* Edge-triggered, so the eventfd's counter never has to be read. */
    loop->wakeup_event =
        event_new(loop->base, descriptor, EV_READ | EV_PERSIST | EV_ET, run_tasks, loop);
    event_add(loop->wakeup_event, nullptr);
    return loop;
}

struct event_base *event_loop_get_base(const struct event_loop *loop)
{
    return loop->base;
}

void event_loop_request_busy_poll(struct event_loop *loop)
{
    loop->busy_poll_requested = true;
}

static void wake_loop(struct event_loop *loop)
{
    eventfd_write(event_get_fd(loop->wakeup_event), 1);
}

/* Returns whether any callback ran. */
static bool run_iteration(struct event_loop *loop, int flags)
{
    loop->busy_poll_requested = false;
    event_base_loop(loop->base, EVLOOP_ONCE | flags);
    while (loop->deferred_wakeup_count > 0)
        wake_loop(loop->deferred_wakeups[--loop->deferred_wakeup_count]);
    return event_base_get_max_events(loop->base, EVENT_BASE_COUNT_ACTIVE, true) > 0;
}

/* Polls without sleeping. Returns whether an event arrived within MAX_BUSY_POLL_DURATION. */
static bool busy_poll(struct event_loop *loop)
{
    int64_t end = clock_now() + MAX_BUSY_POLL_DURATION;
    while (!run_iteration(loop, EVLOOP_NONBLOCK))
        if (clock_now() > end)
            return false;
    return true;
}

static void *run_loop(void *argument)
{
    struct event_loop *loop = current_loop = argument;
    pthread_setname_np(pthread_self(), loop->name);
    for (unsigned backoff_iterations = 0; !event_base_got_break(loop->base);) {
        if (loop->busy_poll_requested && backoff_iterations == 0) {
            backoff_iterations = busy_poll(loop) ? 0 : BUSY_POLL_BACKOFF_ITERATIONS;
        } else {
            run_iteration(loop, 0);
            backoff_iterations -= backoff_iterations > 0;
        }
    }
    /* The thread stays until the process ends, so its thread-local state needs no teardown. */
    sem_post(&loop->stopped);
    while (pause() < 0)
        continue;
    return nullptr;
}

void event_loop_start(struct event_loop *loop)
{
    pthread_t thread;
    pthread_attr_t attributes;
    sem_init(&loop->stopped, 0, 0);
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_SIZE);
    int error = pthread_create(&thread, &attributes, run_loop, loop);
    pthread_attr_destroy(&attributes);
    if (error) {
        log_error("cannot start the %s thread: %s", loop->name, strerror(error));
        exit(1);
    }
}

static void break_loop(struct task *task)
{
    event_base_loopbreak(CONTAINER_OF(task, struct event_loop, stop_task)->base);
}

void event_loop_stop(struct event_loop *loop)
{
    event_loop_post(loop, &loop->stop_task, break_loop);
    while (sem_wait(&loop->stopped) < 0)
        continue;
}

void event_loop_post(struct event_loop *loop, struct task *task, void (*run)(struct task *task))
{
    task->run = run;
    struct task *newest = atomic_load(&loop->task_queue);
    do
        task->next = newest;
    while (!atomic_compare_exchange_weak(&loop->task_queue, &newest, task));
    if (newest)
        return;
    if (current_loop && current_loop->deferred_wakeup_count < MAX_DEFERRED_WAKEUPS)
        current_loop->deferred_wakeups[current_loop->deferred_wakeup_count++] = loop;
    else
        wake_loop(loop);
}

static void start_queued_offloads(struct offload_queue *queue);

static void finish_offload(struct task *task)
{
    struct offload *offload = CONTAINER_OF(task, struct offload, task);
    if (offload->has_thread)
        pthread_join(offload->thread, nullptr);
    unfinished_offload_count--;
    offload->queue->running_count--;
    start_queued_offloads(offload->queue);
    offload->done(offload->argument);
    free(offload);
}

static void *run_offload(void *argument)
{
    struct offload *offload = argument;
    offload->queue->work(offload->argument);
    event_loop_post(offload->queue->loop, &offload->task, finish_offload);
    return nullptr;
}

/* If no thread can be created, the work runs on the loop's thread and blocks it. */
static void start_queued_offloads(struct offload_queue *queue)
{
    while (queue->running_count < MAX_OFFLOAD_THREADS && !STAILQ_EMPTY(&queue->waiting)) {
        struct offload *offload = STAILQ_FIRST(&queue->waiting);
        STAILQ_REMOVE_HEAD(&queue->waiting, list_entry);
        queue->running_count++;
        offload->has_thread = pthread_create(&offload->thread, nullptr, run_offload, offload) == 0;
        if (!offload->has_thread)
            run_offload(offload);
    }
}

static struct offload_queue *ensure_offload_queue(struct event_loop *loop,
                                                  void (*work)(void *argument))
{
    struct offload_queue *queue = loop->offload_queues;
    while (queue && queue->work != work)
        queue = queue->next;
    if (queue)
        return queue;
    queue = memory_new(sizeof *queue);
    *queue = (struct offload_queue){.next = loop->offload_queues, .loop = loop, .work = work};
    STAILQ_INIT(&queue->waiting);
    return loop->offload_queues = queue;
}

void event_loop_offload(struct event_loop *loop, void (*work)(void *argument),
                        void (*done)(void *argument), void *argument)
{
    struct offload_queue *queue = ensure_offload_queue(loop, work);
    struct offload *offload = memory_new(sizeof *offload);
    *offload = (struct offload){.queue = queue, .done = done, .argument = argument};
    unfinished_offload_count++;
    STAILQ_INSERT_TAIL(&queue->waiting, offload, list_entry);
    start_queued_offloads(queue);
}

bool event_loop_has_offloaded_work(void)
{
    return unfinished_offload_count > 0;
}

static void on_timer(evutil_socket_t, short, void *argument)
{
    struct timer *timer = argument;
    timer->callback(timer->argument);
}

struct event *timer_new(struct event_loop *loop, void (*callback)(void *argument), void *argument)
{
    /* One allocation that starts with the event, so that event_free releases both. */
    size_t event_size = event_get_struct_event_size();
    struct event *event = memory_new(event_size + sizeof(struct timer));
    struct timer *timer = (struct timer *)((char *)event + event_size);
    *timer = (struct timer){callback, argument};
    event_assign(event, loop->base, -1, 0, on_timer, timer);
    return event;
}

void timer_set(struct event *timer, int64_t delay)
{
    if (delay < 0)
        delay = 0;
    event_add(timer, &(struct timeval){delay / SECOND, delay % SECOND});
}
