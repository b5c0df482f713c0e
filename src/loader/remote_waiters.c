#include "loader/remote_waiters.h"

#include "base/buffer.h"
#include "base/clock.h"
#include "base/memory.h"

static constexpr char KEY_TTL_MILLISECONDS[] = "1000";
static constexpr int64_t COMMAND_INTERVAL = 250 * MILLISECOND;

struct remote_waiter_check {
    struct remote_waiters *waiters; /* nullptr after remote_waiters_finish */
};

/* The caller frees the result. */
static struct buffer build_key(struct bytes entry_key)
{
    struct buffer key = {};
    buffer_add_bytes(&key, entry_key);
    buffer_add_text(&key, ":#waiters");
    return key;
}

void remote_waiters_announce(struct remote_waiters *waiters, struct redis *redis,
                             struct bytes entry_key)
{
    if (clock_now() - waiters->announced_at < COMMAND_INTERVAL)
        return;
    waiters->announced_at = clock_now();
    struct buffer key = build_key(entry_key);
    struct bytes command[] = {bytes_from_string("SET"), buffer_bytes(&key), bytes_from_string("1"),
                              bytes_from_string("PX"), bytes_from_string(KEY_TTL_MILLISECONDS)};
    redis_send_command(redis, command[1], command, COUNT_OF(command), nullptr, nullptr);
    buffer_free(&key);
}

/* After an error or no reply the load is cancelled; a node that does wait then takes the lock. */
static void on_check_reply(void *argument, const redisReply *reply)
{
    struct remote_waiter_check *check = argument;
    if (check->waiters) {
        check->waiters->check = nullptr;
        check->waiters->are_absent = !reply || reply->type != REDIS_REPLY_STRING;
    }
    free(check);
}

void remote_waiters_check(struct remote_waiters *waiters, struct redis *redis,
                          struct bytes entry_key)
{
    if (waiters->are_absent || waiters->check ||
        clock_now() - waiters->checked_at < COMMAND_INTERVAL)
        return;
    waiters->checked_at = clock_now();
    waiters->check = memory_new(sizeof *waiters->check);
    waiters->check->waiters = waiters;
    struct buffer key = build_key(entry_key);
    struct bytes command[] = {bytes_from_string("GET"), buffer_bytes(&key)};
    redis_send_command(redis, command[1], command, COUNT_OF(command), on_check_reply,
                       waiters->check);
    buffer_free(&key);
}

void remote_waiters_finish(struct remote_waiters *waiters)
{
    if (waiters->check)
        waiters->check->waiters = nullptr;
}
