#include "base/backoff.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

static void test_delay_doubles_up_to_max_delay(void **)
{
    struct backoff backoff = {.min_delay = 30, .max_delay = 200};
    const int64_t expected[] = {30, 60, 120, 200, 200};
    for (size_t i = 0; i < sizeof expected / sizeof *expected; i++)
        assert_int_equal(backoff_next(&backoff), expected[i]);
}

static void test_reset_restores_min_delay(void **)
{
    struct backoff backoff = {.min_delay = 30, .max_delay = 200};
    backoff_next(&backoff);
    backoff_next(&backoff);
    backoff_reset(&backoff);
    assert_int_equal(backoff_next(&backoff), 30);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_delay_doubles_up_to_max_delay),
        cmocka_unit_test(test_reset_restores_min_delay),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
