#include "base/memory.h"
#include "config/redis_url.h"

#include <setjmp.h>
#include <stdarg.h>
#include <string.h>

#include <cmocka.h>

static struct redis_url parse_url(const char *text)
{
    struct redis_url url;
    char *error = nullptr;
    if (!redis_url_parse(text, &url, &error))
        fail_msg("%s: %s", text, error);
    return url;
}

static void assert_endpoint(const struct redis_url *url, size_t index, const char *host,
                            unsigned port)
{
    assert_true(index < url->endpoint_count);
    assert_string_equal(url->endpoints[index].host, host);
    assert_int_equal(url->endpoints[index].port, port);
}

static void test_host_only_url_uses_defaults(void **)
{
    struct redis_url url = parse_url("redis://cache.internal");
    assert_endpoint(&url, 0, "cache.internal", 6379);
    assert_int_equal(url.topology, REDIS_SINGLE);
    assert_null(url.credentials.password);
    assert_false(url.tls);
    redis_url_free(&url);
}

static void test_credentials_and_options_are_percent_decoded(void **)
{
    struct redis_url url = parse_url("rediss://app:p@ss%2F:,@[::1]:7000/3?ca=/etc/a%20b.pem");
    assert_endpoint(&url, 0, "::1", 7000);
    assert_string_equal(url.credentials.user, "app");
    assert_string_equal(url.credentials.password, "p@ss/:,");
    assert_int_equal(url.credentials.database, 3);
    assert_string_equal(url.ca, "/etc/a b.pem");
    assert_true(url.tls);
    redis_url_free(&url);
}

static void test_sentinels_have_separate_port_and_credentials(void **)
{
    struct redis_url url =
        parse_url("redis+sentinel://:data@a,b:5000/shop/2?sentinel_password=watch");
    assert_int_equal(url.topology, REDIS_SENTINEL);
    assert_endpoint(&url, 0, "a", 26379);
    assert_endpoint(&url, 1, "b", 5000);
    assert_string_equal(url.master, "shop");
    assert_string_equal(url.credentials.password, "data");
    assert_int_equal(url.credentials.database, 2);
    assert_string_equal(url.sentinel_credentials.password, "watch");
    assert_int_equal(url.sentinel_credentials.database, 0);
    redis_url_free(&url);
}

static void test_unix_socket_has_no_port(void **)
{
    struct redis_url url = parse_url("unix://:word@/run/redis.sock?db=5");
    assert_endpoint(&url, 0, "/run/redis.sock", 0);
    assert_int_equal(url.credentials.database, 5);
    redis_url_free(&url);
}

static void test_errors_do_not_contain_password(void **)
{
    static const char *const cases[][2] = {
        {"http://:hunter2@a", "expected redis://"},
        {"redis://:hunter2@", "host is missing"},
        {"redis://app:hunter2", "port"},
        {"redis://:hunter2/x@a", "%2F"},
        {"redis://:hunter2%@a", "%25"},
        {"redis://:hunter2@a:0", "port"},
        {"redis://:hunter2@[a]", "IPv6"},
        {"redis://:hunter2@a/one", "database"},
        {"redis://:hunter2@a,b", "redis+cluster://"},
        {"redis://a?password=hunter2", "the options are"},
        {"redis://a?sentinel_password=hunter2", "need redis+sentinel://"},
        {"redis://:hunter2@a?ca=/x", "need rediss://"},
        {"rediss://:hunter2@a?ca=/x&ca=/y", "twice"},
        {"rediss://:hunter2@a?key=/x", "go together"},
        {"redis+sentinel://:hunter2@a,b", "master's name"},
        {"redis+cluster://:hunter2@a,", "host is missing"},
        {"redis+cluster://:hunter2@a/1", "only database 0"},
        {"unix://:hunter2@redis.sock", "absolute"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        char *error = nullptr;
        if (redis_url_check(cases[i][0], &error) || !strstr(error, cases[i][1]) ||
            strstr(error, "hunter2"))
            fail_msg("%s: %s", cases[i][0], error ? error : "accepted");
        free(error);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_host_only_url_uses_defaults),
        cmocka_unit_test(test_credentials_and_options_are_percent_decoded),
        cmocka_unit_test(test_sentinels_have_separate_port_and_credentials),
        cmocka_unit_test(test_unix_socket_has_no_port),
        cmocka_unit_test(test_errors_do_not_contain_password),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
