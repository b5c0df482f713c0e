/* A thread that runs one libevent loop, with a task queue that other threads can post to. */
#pragma once

#include <event2/event.h>
#include <stdint.h>

struct event_loop;

constexpr unsigned MAX_OFFLOAD_THREADS = 16;

/* Embedded in the object that `run` operates on. A task can be in only one queue at a time. */
struct task {
    struct task *next;
    void (*run)(struct task *task);
};

struct event_loop *event_loop_new(const char *name);
struct event_base *event_loop_get_base(const struct event_loop *loop);
void event_loop_start(struct event_loop *loop);
/* Stops the loop permanently and waits until it has stopped. The caller may then access the loop's
 * objects. */
void event_loop_stop(struct event_loop *loop);

/* Requests busy polling for a few microseconds after this iteration, unless a recent busy poll
 * found no event. Call it on the loop's thread after replying to a client that may send its next
 * request immediately. */
void event_loop_request_busy_poll(struct event_loop *loop);

/* Runs `task` in a later iteration, in posting order. Any thread may call it, including the loop's
 * own. */
void event_loop_post(struct event_loop *loop, struct task *task, void (*run)(struct task *task));
/*
 * Runs the blocking function `work` on another thread, then `done` on the loop. Call it on the
 * loop's thread, or before event_loop_start. Each loop runs at most MAX_OFFLOAD_THREADS calls of
 * one `work` function at a time and queues the rest in order, so calls that block for long (DNS,
 * connects) delay only later calls of the same function on the same loop.
 */
void event_loop_offload(struct event_loop *loop, void (*work)(void *argument),
                        void (*done)(void *argument), void *argument);
/* Whether any loop has a event_loop_offload call whose `done` has not run. */
bool event_loop_has_offloaded_work(void);

/* A one-shot timer on the loop. Stop it with event_del and release it with event_free. */
struct event *timer_new(struct event_loop *loop, void (*callback)(void *argument), void *argument);
/* Schedules `timer` to fire after `delay`, replacing any earlier schedule. */
void timer_set(struct event *timer, int64_t delay);
