/*
 * One Sentinel is used until it or the master that it reports fails, so two Sentinels that disagree
 * cause no flapping.
 */
#include "redis/sentinel.h"

#include "base/clock.h"
#include "base/log.h"
#include "base/memory.h"
#include "redis/protocol.h"

#include <sys/param.h>

constexpr int64_t POLL_INTERVAL = 1 * SECOND;
constexpr int64_t RETRY_DELAY = 100 * MILLISECOND;
constexpr int64_t MIN_TIMEOUT = 500 * MILLISECOND;

struct redis_sentinels {
    struct redis_options options;
    const struct redis_url *url;
    redis_master_callback *found;
    void *owner;
    struct redis_node **nodes;
    size_t current_index;
    struct event *timer;
    bool query_pending;
    bool should_try_next;
    bool has_found_master;
    bool unknown_master_logged;
};

void redis_sentinels_report_failure(struct redis_sentinels *sentinels)
{
    if (!sentinels->should_try_next)
        timer_set(sentinels->timer, RETRY_DELAY);
    sentinels->should_try_next = true;
}

void redis_sentinels_report_success(struct redis_sentinels *sentinels)
{
    sentinels->should_try_next = false;
}

static void on_master_address(void *argument, const redisReply *reply)
{
    struct redis_sentinels *sentinels = argument;
    const char *host = redis_reply_get_string(redis_reply_get_element(reply, 0));
    long port = redis_reply_get_integer(redis_reply_get_element(reply, 1), UINT16_MAX);
    sentinels->query_pending = false;
    if (host && port > 0) {
        sentinels->has_found_master = true;
        sentinels->found(sentinels->owner, &(struct redis_endpoint){(char *)host, (uint16_t)port});
        return;
    }
    if (reply && reply->type == REDIS_REPLY_NIL && !sentinels->unknown_master_logged) {
        log_warning("a Sentinel knows no master named \"%s\"; check the redis URL",
                    sentinels->url->master);
        sentinels->unknown_master_logged = true;
    }
    redis_sentinels_report_failure(sentinels);
}

static struct redis_node *choose_node(struct redis_sentinels *sentinels)
{
    size_t count = sentinels->url->endpoint_count;
    for (size_t offset = 0; offset < count; offset++) {
        size_t index = (sentinels->current_index + sentinels->should_try_next + offset) % count;
        if (redis_node_is_ready(sentinels->nodes[index])) {
            sentinels->current_index = index;
            return sentinels->nodes[index];
        }
    }
    return nullptr;
}

static void query_master(void *argument)
{
    struct redis_sentinels *sentinels = argument;
    struct redis_node *node = sentinels->query_pending ? nullptr : choose_node(sentinels);
    sentinels->should_try_next = false;
    timer_set(sentinels->timer, POLL_INTERVAL);
    if (!node)
        return;
    struct bytes arguments[] = {bytes_from_string("SENTINEL"),
                                bytes_from_string("get-master-addr-by-name"),
                                bytes_from_string(sentinels->url->master)};
    sentinels->query_pending = true;
    redis_node_send_command(node, arguments, COUNT_OF(arguments), on_master_address, sentinels);
}

static void on_node_changed(void *owner)
{
    struct redis_sentinels *sentinels = owner;
    if (!sentinels->has_found_master)
        query_master(sentinels);
}

struct redis_sentinels *redis_sentinels_new(const struct redis_options *options,
                                            const struct redis_url *url,
                                            redis_master_callback *found, void *owner)
{
    static const struct redis_node_handler handler = {.changed = on_node_changed};
    struct redis_sentinels *sentinels = memory_new(sizeof *sentinels);
    *sentinels =
        (struct redis_sentinels){.options = *options, .url = url, .found = found, .owner = owner};
    sentinels->options.log_label = "the Sentinel";
    sentinels->options.credentials = &url->sentinel_credentials;
    sentinels->options.timeout = MAX(options->timeout, MIN_TIMEOUT);
    sentinels->timer = timer_new(options->loop, query_master, sentinels);
    sentinels->nodes = memory_new(url->endpoint_count * sizeof *sentinels->nodes);
    for (size_t i = 0; i < url->endpoint_count; i++)
        sentinels->nodes[i] =
            redis_node_new(&sentinels->options, &url->endpoints[i], &handler, sentinels);
    return sentinels;
}
