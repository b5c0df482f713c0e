/* The scheduler with a stub of the load pool, which the linker takes in place of the library's. */
#include "base/log.h"
#include "base/memory.h"
#include "loader/load_scheduler.h"
#include "seeded_random.h"

#include <assert.h>
#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

static constexpr unsigned POOL_SIZE = 8;
static constexpr size_t PREFIX_COUNT = 3;

struct load_pool {
    struct pending_fetch *running[POOL_SIZE]; /* oldest first */
    unsigned running_count;
};

struct test_prefix {
    struct prefix options;
    struct resolved_prefix resolved_prefix;
    struct cache_plan plan;
    struct owned_request *owned;
    struct prefix_runtime runtime;
};

struct test_fetch {
    struct pending_fetch fetch;
    struct waiter waiter;
    struct fixture *fixture;
};

struct fixture {
    struct load_pool pool;
    struct load_scheduler *scheduler;
    struct prefix_registry registry;
    struct test_prefix prefixes[PREFIX_COUNT];
    size_t refusal_counts[PREFIX_COUNTER_COUNT];
    size_t unfinished_count;
};

unsigned load_pool_get_size(const struct load_pool *)
{
    return POOL_SIZE;
}

unsigned load_pool_count_free(const struct load_pool *pool)
{
    return POOL_SIZE - pool->running_count;
}

bool load_pool_is_unavailable(const struct load_pool *)
{
    return false;
}

bool load_pool_is_running_plan(const struct load_pool *pool, const struct cache_plan *plan)
{
    for (unsigned i = 0; i < pool->running_count; i++)
        if (pool->running[i]->owned->request.plan == plan)
            return true;
    return false;
}

struct load_connection *load_pool_find_batch(struct load_pool *, const struct pending_fetch *)
{
    return nullptr;
}

void load_pool_run(struct load_pool *pool, struct pending_fetch *fetch, struct load_connection *)
{
    assert(pool->running_count < POOL_SIZE);
    pending_fetch_set_state(fetch, FETCH_LOADING);
    pool->running[pool->running_count++] = fetch;
}

static void free_fetch(struct pending_fetch *fetch)
{
    struct test_fetch *test_fetch = CONTAINER_OF(fetch, struct test_fetch, fetch);
    assert_int_equal(fetch->state, FETCH_IDLE);
    test_fetch->fixture->unfinished_count--;
    free(test_fetch);
}

static void on_refused(struct pending_fetch *fetch, enum prefix_counter rule)
{
    CONTAINER_OF(fetch, struct test_fetch, fetch)->fixture->refusal_counts[rule]++;
    free_fetch(fetch);
}

/* The result is valid until the fetch is refused or finished. */
static struct pending_fetch *submit_fetch(struct fixture *fixture, size_t prefix_index,
                                          bool is_background)
{
    struct test_fetch *test_fetch = memory_new(sizeof *test_fetch);
    struct pending_fetch *fetch = &test_fetch->fetch;
    test_fetch->fixture = fixture;
    test_fetch->waiter.is_background = is_background;
    fetch->owned = fixture->prefixes[prefix_index].owned;
    fetch->runtime = &fixture->prefixes[prefix_index].runtime;
    TAILQ_INIT(&fetch->waiters);
    pending_fetch_add_waiter(fetch, &test_fetch->waiter);
    fixture->unfinished_count++;
    load_scheduler_submit(fixture->scheduler, fetch);
    return fetch;
}

static void submit_fetches(struct fixture *fixture, size_t prefix_index, size_t count)
{
    while (count-- > 0)
        submit_fetch(fixture, prefix_index, false);
}

static void finish_load(struct fixture *fixture, unsigned index, enum load_outcome outcome)
{
    struct load_pool *pool = &fixture->pool;
    struct pending_fetch *fetch = pool->running[index];
    for (pool->running_count--; index < pool->running_count; index++)
        pool->running[index] = pool->running[index + 1];
    load_scheduler_finish_load(fetch, outcome);
    free_fetch(fetch);
    load_scheduler_dispatch(fixture->scheduler);
}

static int create_fixture(void **state)
{
    struct fixture *fixture = *state = memory_new_aligned(alignof(struct fixture), sizeof *fixture);
    fixture->scheduler = load_scheduler_new(&fixture->pool, on_refused);
    for (size_t i = 0; i < PREFIX_COUNT; i++) {
        struct test_prefix *prefix = &fixture->prefixes[i];
        prefix->options = (struct prefix){.name = (char *)"test",
                                          .load_queue = 1000,
                                          .slow_load = 3600 * SECOND,
                                          .priority = PRIORITY_NORMAL};
        prefix->resolved_prefix.prefix = &prefix->options;
        prefix->resolved_prefix.counters = counters_intern_prefix("test");
        prefix->plan.resolved_prefix = &prefix->resolved_prefix;
        prefix->owned = memory_new(sizeof *prefix->owned);
        prefix->owned->request = (struct request){.kind = REQUEST_QUERY, .plan = &prefix->plan};
        prefix->runtime.registry = &fixture->registry;
        load_queue_init(&prefix->runtime.queue);
    }
    return 0;
}

/* Every test also checks that each fetch ends once the running loads do. */
static int drain_fixture(void **state)
{
    struct fixture *fixture = *state;
    while (fixture->pool.running_count > 0)
        finish_load(fixture, 0, LOAD_DONE);
    size_t unfinished_count = fixture->unfinished_count;
    for (size_t i = 0; i < PREFIX_COUNT; i++)
        free(fixture->prefixes[i].owned);
    free(fixture->scheduler);
    free(fixture);
    return unfinished_count == 0 ? 0 : -1;
}

static void test_last_connection_is_reserved_for_idle_prefix(void **state)
{
    struct fixture *fixture = *state;
    submit_fetches(fixture, 0, 10);
    submit_fetches(fixture, 1, 10);
    assert_int_equal(fixture->prefixes[0].runtime.running_count, POOL_SIZE * 3 / 4);
    assert_int_equal(fixture->prefixes[1].runtime.running_count, 1);
    assert_int_equal(submit_fetch(fixture, 2, false)->state, FETCH_LOADING);
}

static void test_client_load_starts_before_earlier_background_load(void **state)
{
    struct fixture *fixture = *state;
    fixture->prefixes[0].options.load_limit = 1;
    submit_fetches(fixture, 0, 1);
    const struct pending_fetch *background = submit_fetch(fixture, 0, true);
    const struct pending_fetch *first = submit_fetch(fixture, 0, false);
    const struct pending_fetch *second = submit_fetch(fixture, 0, false);
    const struct pending_fetch *expected_order[] = {first, second, background};
    for (size_t i = 0; i < COUNT_OF(expected_order); i++) {
        finish_load(fixture, 0, LOAD_DONE);
        assert_ptr_equal(fixture->pool.running[0], expected_order[i]);
    }
}

static void test_full_queue_refuses_only_client_loads(void **state)
{
    struct fixture *fixture = *state;
    fixture->prefixes[0].options.load_limit = 1;
    fixture->prefixes[0].options.load_queue = 2;
    submit_fetches(fixture, 0, 5);
    assert_int_equal(submit_fetch(fixture, 0, true)->state, FETCH_QUEUED);
    assert_int_equal(fixture->refusal_counts[COUNT_REFUSED_QUEUE], 2);
}

static void test_low_priority_is_shed_while_other_clients_wait(void **state)
{
    struct fixture *fixture = *state;
    fixture->prefixes[2].options.priority = PRIORITY_LOW;
    submit_fetches(fixture, 0, 10);
    submit_fetches(fixture, 2, 1);
    assert_int_equal(fixture->refusal_counts[COUNT_REFUSED_PRIORITY], 0);
    submit_fetches(fixture, 2, 1);
    assert_int_equal(fixture->refusal_counts[COUNT_REFUSED_PRIORITY], 1);
}

static void test_breaker_opens_and_closes_after_successful_probe(void **state)
{
    struct fixture *fixture = *state;
    struct test_prefix *prefix = &fixture->prefixes[0];
    prefix->options.breaker = (struct rate){2, 3600 * SECOND};
    prefix->options.breaker_pause = 3600 * SECOND;
    submit_fetches(fixture, 0, 3);
    finish_load(fixture, 0, LOAD_FAILED);
    finish_load(fixture, 0, LOAD_REJECTED);
    assert_int_equal(prefix->runtime.breaker.state, BREAKER_CLOSED);
    finish_load(fixture, 0, LOAD_LOST);
    submit_fetches(fixture, 0, 1);
    assert_int_equal(fixture->refusal_counts[COUNT_REFUSED_BREAKER], 1);

    prefix->runtime.breaker.open_until = 0;
    submit_fetches(fixture, 0, 2);
    assert_int_equal(fixture->pool.running_count, 1);
    assert_int_equal(fixture->refusal_counts[COUNT_REFUSED_BREAKER], 2);
    finish_load(fixture, 0, LOAD_DONE);
    assert_int_equal(prefix->runtime.breaker.state, BREAKER_CLOSED);
}

static void assert_limits_hold(const struct fixture *fixture)
{
    size_t running_count = 0;
    size_t queued_count = 0;
    for (size_t i = 0; i < PREFIX_COUNT; i++) {
        const struct test_prefix *prefix = &fixture->prefixes[i];
        const struct load_queue *queue = &prefix->runtime.queue;
        assert_true(prefix->runtime.running_count <= prefix->options.load_limit);
        assert_true(load_queue_count_foreground(queue) <= prefix->options.load_queue);
        /* A prefix with no running load waits only for a pool that is full. */
        assert_true(queue->length == 0 || prefix->runtime.running_count > 0 ||
                    fixture->pool.running_count == POOL_SIZE);
        running_count += prefix->runtime.running_count;
        queued_count += queue->length;
    }
    assert_int_equal(running_count, fixture->pool.running_count);
    assert_int_equal(running_count + queued_count, fixture->unfinished_count);
}

static void test_random_traffic_respects_limits_and_loses_no_fetch(void **state)
{
    struct fixture *fixture = *state;
    uint64_t seed = 1;
    for (size_t i = 0; i < PREFIX_COUNT; i++) {
        fixture->prefixes[i].options.load_limit = 2 + 2 * (unsigned)i;
        fixture->prefixes[i].options.load_queue = 5;
        fixture->prefixes[i].options.priority = (enum priority)i;
    }
    for (size_t step = 0; step < 50000; step++) {
        /* Phases of overload alternate with phases in which the queues drain. */
        uint64_t submit_percentage = step / 500 % 2 ? 70 : 30;
        if (get_random_below(&seed, 100) < submit_percentage)
            submit_fetch(fixture, get_random_below(&seed, PREFIX_COUNT),
                         get_random_below(&seed, 4) == 0);
        else if (fixture->pool.running_count > 0)
            finish_load(fixture, (unsigned)get_random_below(&seed, fixture->pool.running_count),
                        LOAD_DONE);
        assert_limits_hold(fixture);
    }
    assert_true(fixture->refusal_counts[COUNT_REFUSED_QUEUE] > 0);
    assert_true(fixture->refusal_counts[COUNT_REFUSED_PRIORITY] > 0);
}

#define SCHEDULER_TEST(test) cmocka_unit_test_setup_teardown(test, create_fixture, drain_fixture)

int main()
{
    const struct CMUnitTest tests[] = {
        SCHEDULER_TEST(test_last_connection_is_reserved_for_idle_prefix),
        SCHEDULER_TEST(test_client_load_starts_before_earlier_background_load),
        SCHEDULER_TEST(test_full_queue_refuses_only_client_loads),
        SCHEDULER_TEST(test_low_priority_is_shed_while_other_clients_wait),
        SCHEDULER_TEST(test_breaker_opens_and_closes_after_successful_probe),
        SCHEDULER_TEST(test_random_traffic_respects_limits_and_loses_no_fetch),
    };
    log_set_level(LOG_LEVEL_ERROR);
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
