/* Barrier epochs and their waiters. One loop, on the test's own thread, runs both. */
#include "invalidation/barrier.h"

#include "invalidation/barrier_wait_queue.h"
#include "seeded_random.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <unistd.h>

#include <cmocka.h>

constexpr unsigned TIMEOUT_SECONDS = 60;
constexpr int64_t LONG_DURATION = 3600 * SECOND;

/* Stands for wal_barrier or catalog_poller. The test decides when an epoch finishes. */
struct runner {
    unsigned begun_count;
    unsigned finished_count;
};

struct fixture {
    struct barrier_set barriers;
    struct event_loop *loop;
    struct barrier_wait_queue *queue;
    struct runner runners[BARRIER_COUNT];
};

struct test_waiter {
    struct barrier_waiter waiter;
    unsigned kinds;
    unsigned begun_counts[BARRIER_COUNT]; /* when the wait started */
    unsigned done_count;
    unsigned passed;
};

static void begin_epoch(void *owner)
{
    struct runner *runner = owner;
    assert_int_equal(runner->begun_count, runner->finished_count);
    runner->begun_count++;
}

static void run_posted_tasks(struct fixture *fixture)
{
    event_base_loop(event_loop_get_base(fixture->loop), EVLOOP_NONBLOCK);
}

static struct runner *get_runner(struct fixture *fixture, enum barrier_kind kind)
{
    return &fixture->runners[kind == BARRIER_CATALOG];
}

/* Returns false if no epoch was running. */
static bool finish_epoch(struct fixture *fixture, enum barrier_kind kind)
{
    struct runner *runner = get_runner(fixture, kind);
    if (runner->finished_count == runner->begun_count)
        return false;
    runner->finished_count++;
    barriers_finish_epoch(&fixture->barriers, kind);
    return true;
}

static void finish_all_epochs(struct fixture *fixture)
{
    do
        run_posted_tasks(fixture);
    while (finish_epoch(fixture, BARRIER_ROWS) || finish_epoch(fixture, BARRIER_CATALOG));
}

static void on_done(struct barrier_waiter *base, unsigned passed)
{
    struct test_waiter *waiter = CONTAINER_OF(base, struct test_waiter, waiter);
    waiter->done_count++;
    waiter->passed = passed;
}

static void start_wait(struct fixture *fixture, struct test_waiter *waiter, unsigned kinds,
                       int64_t timeout)
{
    *waiter = (struct test_waiter){.waiter.done = on_done, .kinds = kinds};
    for (unsigned i = 0; i < BARRIER_COUNT; i++)
        waiter->begun_counts[i] = fixture->runners[i].begun_count;
    barrier_wait_start(fixture->queue, &waiter->waiter, kinds, timeout);
    assert_int_equal(waiter->done_count, 0);
}

static bool has_later_epoch_finished(const struct fixture *fixture,
                                     const struct test_waiter *waiter)
{
    for (unsigned i = 0; i < BARRIER_COUNT; i++)
        if (waiter->kinds & 1U << i &&
            fixture->runners[i].finished_count <= waiter->begun_counts[i])
            return false;
    return true;
}

static unsigned get_required(const struct fixture *fixture)
{
    return barriers_get_required(&fixture->barriers, BARRIER_BOTH, LONG_DURATION);
}

static void test_waiter_is_released_only_by_later_epoch(void **state)
{
    constexpr uint64_t SEED_COUNT = 100;
    constexpr size_t WAITER_COUNT = 30;
    struct fixture *fixture = *state;
    for (uint64_t seed = 0; seed < SEED_COUNT; seed++) {
        uint64_t random_state = seed;
        struct test_waiter waiters[WAITER_COUNT];
        for (size_t started_count = 0; started_count < WAITER_COUNT;) {
            size_t action = get_random_below(&random_state, 4);
            unsigned kind = 1U << get_random_below(&random_state, BARRIER_COUNT);
            if (action == 0)
                start_wait(fixture, &waiters[started_count++],
                           1 + (unsigned)get_random_below(&random_state, BARRIER_BOTH),
                           LONG_DURATION);
            else if (action == 1)
                finish_epoch(fixture, kind);
            else if (action == 2)
                barriers_run_epoch(&fixture->barriers, kind);
            if (get_random_below(&random_state, 2) == 0)
                continue;
            run_posted_tasks(fixture);
            for (size_t i = 0; i < started_count; i++)
                assert_int_equal(waiters[i].done_count,
                                 has_later_epoch_finished(fixture, &waiters[i]));
        }
        finish_all_epochs(fixture);
        for (size_t i = 0; i < WAITER_COUNT; i++) {
            assert_int_equal(waiters[i].done_count, 1);
            assert_int_equal(waiters[i].passed, waiters[i].kinds);
        }
    }
}

static void test_waiters_share_next_epoch(void **state)
{
    struct fixture *fixture = *state;
    struct test_waiter waiters[5];
    barriers_run_epoch(&fixture->barriers, BARRIER_ROWS);
    for (size_t i = 0; i < COUNT_OF(waiters); i++)
        start_wait(fixture, &waiters[i], BARRIER_ROWS, LONG_DURATION);
    barrier_wait_cancel(&waiters[0].waiter);
    finish_all_epochs(fixture);
    assert_int_equal(get_runner(fixture, BARRIER_ROWS)->begun_count, 2);
    assert_int_equal(get_runner(fixture, BARRIER_CATALOG)->begun_count, 0);
    for (size_t i = 0; i < COUNT_OF(waiters); i++)
        assert_int_equal(waiters[i].done_count, i > 0);
}

static void test_timeout_reports_only_finished_barriers(void **state)
{
    constexpr int64_t TIMEOUT = 30 * MILLISECOND;
    struct fixture *fixture = *state;
    struct test_waiter waiter;
    int64_t started_at = clock_now();
    start_wait(fixture, &waiter, BARRIER_BOTH, TIMEOUT);
    barriers_run_epoch(&fixture->barriers, BARRIER_CATALOG);
    assert_true(finish_epoch(fixture, BARRIER_CATALOG));
    while (waiter.done_count == 0)
        event_base_loop(event_loop_get_base(fixture->loop), EVLOOP_ONCE);
    assert_true(clock_now() - started_at >= TIMEOUT);
    assert_int_equal(waiter.passed, BARRIER_CATALOG);
    finish_all_epochs(fixture);
    assert_int_equal(waiter.done_count, 1);
}

static void test_barrier_is_required_until_later_epoch_finishes(void **state)
{
    struct fixture *fixture = *state;
    assert_int_equal(get_required(fixture), BARRIER_BOTH);
    barriers_require(&fixture->barriers, BARRIER_BOTH);
    finish_all_epochs(fixture);
    assert_int_equal(get_required(fixture), 0);

    barriers_run_epoch(&fixture->barriers, BARRIER_ROWS);
    barriers_require(&fixture->barriers, BARRIER_ROWS);
    assert_true(finish_epoch(fixture, BARRIER_ROWS));
    assert_int_equal(get_required(fixture), BARRIER_ROWS);
    assert_true(finish_epoch(fixture, BARRIER_ROWS));
    assert_int_equal(get_required(fixture), 0);

    barriers_require_lazily(&fixture->barriers, BARRIER_CATALOG);
    finish_all_epochs(fixture);
    assert_int_equal(get_required(fixture), BARRIER_CATALOG);
    barriers_run_epoch(&fixture->barriers, BARRIER_CATALOG);
    finish_all_epochs(fixture);
    assert_int_equal(get_required(fixture), 0);
}

static void test_lag_and_overdue_are_measured_from_epoch_start(void **state)
{
    struct fixture *fixture = *state;
    struct barrier_set *barriers = &fixture->barriers;
    barriers_run_epoch(barriers, BARRIER_ROWS);
    usleep(2 * MILLISECOND);
    assert_int_equal(barriers_get_overdue(barriers, BARRIER_BOTH, MILLISECOND), BARRIER_ROWS);
    assert_int_equal(barriers_get_overdue(barriers, BARRIER_CATALOG, MILLISECOND), 0);
    assert_int_equal(barriers_get_overdue(barriers, BARRIER_BOTH, LONG_DURATION), 0);
    assert_true(finish_epoch(fixture, BARRIER_ROWS));
    assert_int_equal(barriers_get_overdue(barriers, BARRIER_BOTH, MILLISECOND), 0);
    assert_true(barriers_get_lag(barriers, BARRIER_ROWS) >= 2 * MILLISECOND);
    assert_int_equal(barriers_get_required(barriers, BARRIER_ROWS, MILLISECOND), BARRIER_ROWS);
    assert_int_equal(barriers_get_required(barriers, BARRIER_ROWS, LONG_DURATION), 0);
}

static int create_fixture(void **state)
{
    /* Static, because a loop and a queue are never freed and the leak checker must reach them. */
    static struct fixture fixtures[8];
    static size_t fixture_count;
    assert_true(fixture_count < COUNT_OF(fixtures));
    struct fixture *fixture = *state = &fixtures[fixture_count++];
    fixture->loop = event_loop_new("test");
    barriers_init(&fixture->barriers, fixture->loop);
    for (unsigned i = 0; i < BARRIER_COUNT; i++)
        barriers_set_runner(&fixture->barriers, 1U << i, begin_epoch, &fixture->runners[i]);
    fixture->queue = barrier_wait_queue_new(&fixture->barriers, fixture->loop);
    return 0;
}

int main()
{
    alarm(TIMEOUT_SECONDS);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup(test_waiter_is_released_only_by_later_epoch, create_fixture),
        cmocka_unit_test_setup(test_waiters_share_next_epoch, create_fixture),
        cmocka_unit_test_setup(test_timeout_reports_only_finished_barriers, create_fixture),
        cmocka_unit_test_setup(test_barrier_is_required_until_later_epoch_finishes, create_fixture),
        cmocka_unit_test_setup(test_lag_and_overdue_are_measured_from_epoch_start, create_fixture),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
