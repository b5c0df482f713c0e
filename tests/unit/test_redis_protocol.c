#include "base/memory.h"
#include "redis/protocol.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>

#include <cmocka.h>

static unsigned compute_slot(const char *key)
{
    return redis_compute_slot(bytes_from_string(key));
}

static void test_slots_match_cluster_specification(void **)
{
    assert_int_equal(compute_slot("123456789"), 0x31c3);
    assert_int_equal(compute_slot("foo"), 12182);
    assert_int_equal(redis_compute_slot((struct bytes){nullptr, 0}), 0);
}

static void test_only_first_nonempty_hash_tag_is_hashed(void **)
{
    assert_int_equal(compute_slot("}a{foo}{bar}"), compute_slot("foo"));
    assert_int_equal(compute_slot("a{{foo}}"), compute_slot("{foo"));
    assert_int_not_equal(compute_slot("a{}{foo}"), compute_slot("foo"));
    assert_int_not_equal(compute_slot("a{}"), compute_slot("b{}"));
}

static void test_command_encoding_is_binary_safe(void **)
{
    static const char expected[] = "*3\r\n$3\r\nSET\r\n$0\r\n\r\n$10\r\n\0\r\n3456789\r\n";
    struct bytes arguments[] = {
        bytes_from_string("SET"), bytes_from_string(""), {"\0\r\n3456789", 10}};
    struct buffer out = {};
    redis_encode_command(&out, arguments, COUNT_OF(arguments));
    assert_true(bytes_equal(buffer_bytes(&out), (struct bytes){expected, sizeof expected - 1}));
    buffer_free(&out);
}

static void test_reply_accessors_reject_other_types(void **)
{
    static const char input[] = "*4\r\n$4\r\n6379\r\n:70000\r\n$-1\r\n-ASKED twice\r\n";
    redisReader *reader = redisReaderCreate();
    void *reply = nullptr;
    redisReaderFeed(reader, input, sizeof input - 1);
    redisReaderGetReply(reader, &reply);
    assert_int_equal(redis_reply_get_integer(redis_reply_get_element(reply, 0), UINT16_MAX), 6379);
    assert_int_equal(redis_reply_get_integer(redis_reply_get_element(reply, 1), UINT16_MAX), -1);
    assert_null(redis_reply_get_string(redis_reply_get_element(reply, 2)));
    assert_true(redis_reply_is_error(redis_reply_get_element(reply, 3), "ASKED"));
    assert_false(redis_reply_is_error(redis_reply_get_element(reply, 3), "ASK"));
    assert_null(redis_reply_get_element(redis_reply_get_element(reply, 4), 0));
    freeReplyObject(reply);
    redisReaderFree(reader);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_slots_match_cluster_specification),
        cmocka_unit_test(test_only_first_nonempty_hash_tag_is_hashed),
        cmocka_unit_test(test_command_encoding_is_binary_safe),
        cmocka_unit_test(test_reply_accessors_reject_other_types),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
