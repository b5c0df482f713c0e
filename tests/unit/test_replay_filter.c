#include "peer/replay_filter.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdlib.h>

#include <cmocka.h>

static constexpr int64_t START = 1000 * SECOND;

static void test_repeated_and_reordered_messages_are_rejected(void **)
{
    struct replay_filter filter = {};
    assert_true(replay_filter_admit(&filter, (struct message_origin){1, 5, START}, START));
    assert_false(replay_filter_admit(&filter, (struct message_origin){1, 5, START}, START));
    assert_false(replay_filter_admit(&filter, (struct message_origin){1, 4, START}, START));
    assert_true(replay_filter_admit(&filter, (struct message_origin){2, 4, START}, START));
    assert_true(replay_filter_admit(&filter, (struct message_origin){1, 7, START}, START));
    assert_false(replay_filter_admit(&filter, (struct message_origin){1, 7, START}, START));
    free(filter.senders);
}

static void test_replay_is_rejected_after_sender_is_removed(void **)
{
    struct replay_filter filter = {};
    struct message_origin first = {1, 1, START};
    int64_t later = START + MAX_MESSAGE_AGE + 1;
    assert_true(replay_filter_admit(&filter, first, START));
    assert_true(replay_filter_admit(&filter, (struct message_origin){2, 1, later}, later));
    assert_int_equal(filter.sender_count, 1);
    assert_false(replay_filter_admit(&filter, first, later));
    free(filter.senders);
}

static void test_replay_is_rejected_after_sender_clock_steps_back(void **)
{
    struct replay_filter filter = {};
    struct message_origin first = {1, 1, START};
    assert_true(replay_filter_admit(&filter, first, START));
    assert_true(replay_filter_admit(&filter, (struct message_origin){1, 2, START - SECOND}, START));
    assert_false(replay_filter_admit(&filter, first, START + MAX_MESSAGE_AGE));
    free(filter.senders);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_repeated_and_reordered_messages_are_rejected),
        cmocka_unit_test(test_replay_is_rejected_after_sender_is_removed),
        cmocka_unit_test(test_replay_is_rejected_after_sender_clock_steps_back),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
