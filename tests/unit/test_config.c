/* The fields of a loaded configuration, and the comparison of two configurations. */
#include "config/config_dump.h"

#define PCRE2_CODE_UNIT_WIDTH 8

#include "base/clock.h"
#include "base/memory.h"

#include <arpa/inet.h>
#include <pcre2.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cmocka.h>

#define NODE "[seawall]\nroles = app\npostgres = user=a password=one\n"
#define PREFIX "[prefix p]\ntable = t\nkey = id\n"

static struct config *load_config(const char *text)
{
    int file = memfd_create("conf", 0);
    dprintf(file, "%s", text);
    char *path = memory_format("/proc/self/fd/%d", file);
    char *error = nullptr;
    struct config *config = config_load(path, &error);
    assert_string_equal(error ? error : "", "");
    free(path);
    close(file);
    return config;
}

static void assert_needs_restart(const char *before, const char *after, const char *expected)
{
    struct config *running = load_config(before), *loaded = load_config(after);
    char *names = config_needs_restart(running, loaded);
    assert_string_equal(names ? names : "none", expected);
    free(names);
    config_release(running);
    config_release(loaded);
}

static void test_lists_options_that_need_restart(void **)
{
    assert_needs_restart(NODE, NODE "max_lag = 2s\nredis_timeout = 0.25s\n" PREFIX, "none");
    assert_needs_restart(NODE, "[seawall]\npostgres = user=a password=two\n", "none");
    assert_needs_restart(NODE, "[seawall]\npostgres = postgresql://a:two@\n", "none");
    assert_needs_restart(NODE, "[seawall]\npostgres = user=b password=one\n",
                         "postgres (other than its password)");
    assert_needs_restart(
        NODE "workers = 1\n",
        NODE "listen = 127.0.0.1:1\nhttp = 127.0.0.1:2\nworkers = 2\npublication = b\n"
             "redis = redis://cache\nredis_timeout = 1s\nload_connections = 2\n"
             "[resp]\nlisten = 127.0.0.1:3\npassword = x\nrole = app\n",
        "listen, publication, load_connections, redis, redis_timeout, workers, http, "
        "[resp] listen");
}

static void test_options_set_their_fields(void **)
{
    struct config *config =
        load_config(NODE PREFIX "ttl = never\nhot = 10/5s\nlocal = hot\nredis = off\n"
                                "priority = high\nfallback = empty\nkey_range = 1..");
    const struct prefix *prefix = config->prefixes;
    assert_int_equal(prefix->ttl, DURATION_NEVER);
    assert_int_equal(prefix->hot.count, 10);
    assert_int_equal(prefix->hot.period, 5 * SECOND);
    assert_int_equal(prefix->local, ADMIT_HOT);
    assert_int_equal(prefix->redis, ADMIT_OFF);
    assert_int_equal(prefix->priority, PRIORITY_HIGH);
    assert_int_equal(prefix->fallback, FALLBACK_EMPTY);
    assert_int_equal(prefix->consistency, CONSISTENCY_FRESH);
    assert_int_equal(prefix->key_range.minimum, 1);
    assert_int_equal(prefix->key_range.maximum, INT64_MAX);
    config_release(config);
}

static bool matches_regex(const struct regex *pattern, const char *key)
{
    pcre2_match_data *data = pcre2_match_data_create(1, nullptr);
    int result = pcre2_match(pattern->code, (PCRE2_SPTR)key, strlen(key), 0, 0, data, nullptr);
    pcre2_match_data_free(data);
    return result >= 0;
}

static void test_key_pattern_is_anchored(void **)
{
    struct config *config = load_config(NODE PREFIX "key_pattern = a|ab");
    assert_true(matches_regex(&config->prefixes->key_pattern, "ab"));
    assert_false(matches_regex(&config->prefixes->key_pattern, "xab"));
    assert_false(matches_regex(&config->prefixes->key_pattern, "ab\n"));
    config_release(config);
}

static bool is_host_allowed(const struct config *config, const char *host)
{
    struct sockaddr_in ipv4 = {.sin_family = AF_INET};
    struct sockaddr_in6 ipv6 = {.sin6_family = AF_INET6};
    if (inet_pton(AF_INET, host, &ipv4.sin_addr) == 1)
        return networks_contain(&config->allow, (struct sockaddr *)&ipv4);
    assert_int_equal(inet_pton(AF_INET6, host, &ipv6.sin6_addr), 1);
    return networks_contain(&config->allow, (struct sockaddr *)&ipv6);
}

static void test_networks_match_by_prefix_length(void **)
{
    struct config *config = load_config(NODE "allow = 172.16.0.0/12, fd00::/8, 192.0.2.7");
    assert_true(is_host_allowed(config, "172.31.255.255"));
    assert_false(is_host_allowed(config, "172.32.0.0"));
    assert_true(is_host_allowed(config, "::ffff:192.0.2.7"));
    assert_false(is_host_allowed(config, "192.0.2.6"));
    assert_true(is_host_allowed(config, "fdff::1"));
    assert_false(is_host_allowed(config, "fc00::1"));
    config_release(config);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_lists_options_that_need_restart),
        cmocka_unit_test(test_options_set_their_fields),
        cmocka_unit_test(test_key_pattern_is_anchored),
        cmocka_unit_test(test_networks_match_by_prefix_length),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
