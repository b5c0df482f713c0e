#include "redis/master_probe.h"

#include "base/backoff.h"
#include "base/clock.h"
#include "base/memory.h"

constexpr int64_t MIN_PROBE_INTERVAL = 1 * SECOND;
constexpr int64_t MAX_PROBE_INTERVAL = 8 * SECOND;

struct redis_master_probe {
    struct redis_options options;
    const struct redis_endpoint *endpoint;
    void (*found)(void *owner);
    void *owner;
    struct redis_node *node; /* nullptr between probes */
    int64_t next_probe_at;
    struct backoff backoff;
};

static void on_test_write(void *argument, const redisReply *reply)
{
    struct redis_master_probe *probe = argument;
    redis_node_close(probe->node);
    probe->node = nullptr;
    /* The backoff is reset only after a period without probes, not by success, because a name may
     * alternate between a master and a replica. */
    if (clock_now() - probe->next_probe_at > MAX_PROBE_INTERVAL)
        backoff_reset(&probe->backoff);
    probe->next_probe_at = clock_now() + backoff_next(&probe->backoff);
    if (reply && reply->type != REDIS_REPLY_ERROR)
        probe->found(probe->owner);
}

/* Deletes a key that is never stored. ROLE and INFO are in the ACL category @dangerous, which
 * Seawall's user may lack. */
static void send_test_write(void *argument)
{
    struct redis_master_probe *probe = argument;
    struct bytes arguments[] = {bytes_from_string("DEL"), bytes_from_string("seawall:scout")};
    if (redis_node_is_ready(probe->node))
        redis_node_send_command(probe->node, arguments, COUNT_OF(arguments), on_test_write, probe);
}

struct redis_master_probe *redis_master_probe_new(const struct redis_options *options,
                                                  const struct redis_endpoint *endpoint,
                                                  void (*found)(void *owner), void *owner)
{
    struct redis_master_probe *probe = memory_new(sizeof *probe);
    *probe = (struct redis_master_probe){
        .options = *options,
        .endpoint = endpoint,
        .found = found,
        .owner = owner,
        .backoff = {.min_delay = MIN_PROBE_INTERVAL, .max_delay = MAX_PROBE_INTERVAL}};
    probe->options.log_label = nullptr;
    probe->options.expects_errors = true;
    return probe;
}

void redis_master_probe_start(struct redis_master_probe *probe)
{
    static const struct redis_node_handler handler = {send_test_write, nullptr};
    if (!probe->node && clock_now() >= probe->next_probe_at)
        probe->node = redis_node_new(&probe->options, probe->endpoint, &handler, probe);
}
