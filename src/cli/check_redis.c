#include "cli/check_redis.h"

#include "base/clock.h"
#include "base/memory.h"
#include "redis/client.h"

constexpr int64_t CONNECT_TIMEOUT = 2 * SECOND;
#define PROBE_KEY "seawall:check"

/* Static because a Redis client cannot be freed, and must remain reachable until exit. */
static struct probe {
    struct event_loop *loop;
    struct redis *redis;
    struct event *wakeup_timer;
    bool has_reply;
    bool has_failed;
    char *text; /* of the last reply */
} probe;

static void on_wakeup(void *)
{
}

static void run_loop_once(void)
{
    timer_set(probe.wakeup_timer, 10 * MILLISECOND);
    event_base_loop(event_loop_get_base(probe.loop), EVLOOP_ONCE);
}

static void on_reply(void *, const redisReply *reply)
{
    const char *text = reply ? reply->str : "no answer within redis_timeout";
    free(probe.text);
    probe.text = memory_copy_string(text ? text : "");
    probe.has_failed = !reply || reply->type == REDIS_REPLY_ERROR;
    probe.has_reply = true;
}

/* Blocks until the reply arrives. `arguments` ends with nullptr. */
static bool execute_command(const char *const *arguments)
{
    struct bytes command[8];
    size_t count = 0;
    for (; arguments[count]; count++)
        command[count] = bytes_from_string(arguments[count]);
    probe.has_reply = false;
    redis_send_command(probe.redis, bytes_from_string(PROBE_KEY), command, count, on_reply,
                       nullptr);
    while (!probe.has_reply)
        run_loop_once();
    return !probe.has_failed;
}

static void check_commands(struct report *report)
{
    static const char *const commands[][7] = {
        {"SET", PROBE_KEY, "", "NX", "PX", "1"},
        {"GET", PROBE_KEY},
        {"EVAL", "return redis.call('DEL', KEYS[1])", "1", PROBE_KEY},
        {"PUBLISH", PROBE_KEY, ""},
    };
    for (size_t i = 0; i < COUNT_OF(commands); i++) {
        if (!execute_command(commands[i])) {
            report_add(report, REPORT_FAILURE,
                       "Seawall needs a primary with free memory, and a user that may read, write, "
                       "run scripts and publish on the keys and channels seawall:*.",
                       "Redis refused %s: %s", commands[i][0], probe.text);
            return;
        }
    }
    report_add(report, REPORT_OK, nullptr, "Redis takes reads, writes, scripts and messages");
}

static void check_eviction(struct report *report)
{
    if (execute_command((const char *const[]){"INFO", "memory", nullptr}) &&
        (strstr(probe.text, "maxmemory:0\r") || strstr(probe.text, "policy:noeviction")))
        report_add(report, REPORT_NOTE, "Set maxmemory, and maxmemory-policy allkeys-lfu.",
                   "Redis evicts nothing, so it can fill up");
}

void check_redis(struct report *report, const struct config *config)
{
    probe.loop = event_loop_new("check");
    probe.wakeup_timer = timer_new(probe.loop, on_wakeup, nullptr);
    probe.redis = redis_new(probe.loop, config->redis, config->redis_timeout);
    int64_t deadline = clock_now() + CONNECT_TIMEOUT + config->redis_timeout;
    while (!redis_is_available(probe.redis) && clock_now() < deadline)
        run_loop_once();
    if (!redis_is_available(probe.redis)) {
        report_add(report, REPORT_FAILURE,
                   "Correct the address or password in redis =, or remove that line.",
                   "Redis is unavailable, for the reason logged above");
        return;
    }
    check_commands(report);
    check_eviction(report);
}
