#include "postgres/server_clock.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

static void test_offset_moves_only_to_the_bounds_of_a_sample(void **)
{
    struct server_clock clock = {};
    server_clock_record_sample(&clock, 105, 100, 110);
    assert_int_equal(clock.offset, 0);
    server_clock_record_sample(&clock, 1205, 200, 210);
    assert_int_equal(clock.offset, 995);
    server_clock_record_sample(&clock, 1301, 300, 900);
    assert_int_equal(clock.offset, 995);
    server_clock_record_sample(&clock, 505, 1000, 1010);
    assert_int_equal(clock.offset, -495);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_offset_moves_only_to_the_bounds_of_a_sample),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
