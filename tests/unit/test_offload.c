/* The thread limit and the queues of event_loop_offload. The loop runs on the test's own thread. */
#include "base/event_loop.h"

#include <semaphore.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stddef.h>
#include <unistd.h>

#include <cmocka.h>

constexpr unsigned BLOCKING_JOB_COUNT = 3 * MAX_OFFLOAD_THREADS;
constexpr unsigned TIMEOUT_SECONDS = 60;

struct jobs {
    sem_t started;
    sem_t may_finish;
    atomic_uint start_count;
    unsigned done_count;
};

static void block_until_released(void *argument)
{
    struct jobs *jobs = argument;
    jobs->start_count++;
    sem_post(&jobs->started);
    sem_wait(&jobs->may_finish);
}

static void return_immediately(void *)
{
}

static void count_done(void *argument)
{
    ((struct jobs *)argument)->done_count++;
}

static void run_until_done(struct event_loop *loop, const struct jobs *jobs,
                           unsigned expected_count)
{
    while (jobs->done_count < expected_count)
        event_base_loop(event_loop_get_base(loop), EVLOOP_ONCE);
}

static void start_blocking_jobs(struct event_loop *loop, struct jobs *jobs)
{
    sem_init(&jobs->started, 0, 0);
    sem_init(&jobs->may_finish, 0, 0);
    for (unsigned i = 0; i < BLOCKING_JOB_COUNT; i++)
        event_loop_offload(loop, block_until_released, count_done, jobs);
    for (unsigned i = 0; i < MAX_OFFLOAD_THREADS; i++)
        sem_wait(&jobs->started);
}

static void finish_blocking_jobs(struct event_loop *loop, struct jobs *jobs)
{
    for (unsigned i = jobs->done_count; i < BLOCKING_JOB_COUNT; i++)
        sem_post(&jobs->may_finish);
    run_until_done(loop, jobs, BLOCKING_JOB_COUNT);
    assert_int_equal(jobs->start_count, BLOCKING_JOB_COUNT);
    assert_false(event_loop_has_offloaded_work());
}

static void test_queued_job_starts_only_when_another_finishes(void **state)
{
    struct event_loop *loop = *state;
    struct jobs jobs = {};
    start_blocking_jobs(loop, &jobs);
    for (unsigned finished_count = 1; finished_count <= MAX_OFFLOAD_THREADS; finished_count++) {
        sem_post(&jobs.may_finish);
        run_until_done(loop, &jobs, finished_count);
        sem_wait(&jobs.started);
        assert_int_equal(jobs.start_count, MAX_OFFLOAD_THREADS + finished_count);
    }
    finish_blocking_jobs(loop, &jobs);
}

static void test_blocked_work_function_does_not_delay_another(void **state)
{
    struct event_loop *loop = *state;
    struct jobs blocking_jobs = {}, other_jobs = {};
    start_blocking_jobs(loop, &blocking_jobs);
    event_loop_offload(loop, return_immediately, count_done, &other_jobs);
    run_until_done(loop, &other_jobs, 1);
    assert_int_equal(blocking_jobs.done_count, 0);
    assert_true(event_loop_has_offloaded_work());
    finish_blocking_jobs(loop, &blocking_jobs);
}

static int create_loop(void **state)
{
    /* Static, because a loop is never freed and the leak checker must still reach it. */
    static struct event_loop *volatile loop;
    *state = loop = event_loop_new("test");
    return 0;
}

int main(void)
{
    alarm(TIMEOUT_SECONDS);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_queued_job_starts_only_when_another_finishes),
        cmocka_unit_test(test_blocked_work_function_does_not_delay_another),
    };
    return cmocka_run_group_tests(tests, create_loop, nullptr);
}
