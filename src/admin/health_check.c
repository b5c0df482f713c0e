/* While Seawall's own connection is down, this periodically connects as it would for a client. */
#include "admin/health_check.h"

#include "base/clock.h"
#include "base/memory.h"
#include "cache/database.h"
#include "invalidation/invalidation_thread.h"
#include "postgres/connector.h"

constexpr int64_t PROBE_INTERVAL = 500 * MILLISECOND;
constexpr int64_t PROBE_TIMEOUT = 3 * SECOND;

struct health_check {
    const struct daemon_handle *daemon;
    struct event *timer;
    struct server_options *server_options;
    struct connector *connector;
    bool is_reachable;
};

static void finish_probe(struct health_check *check, bool is_reachable)
{
    check->connector = nullptr;
    check->is_reachable = is_reachable;
    timer_set(check->timer, PROBE_INTERVAL);
}

static void on_connect_result(void *owner, struct stream *stream, const char *)
{
    struct health_check *check = owner;
    finish_probe(check, stream != nullptr);
    stream_free(stream);
}

/* The server options are rebuilt for each probe, because a reload may have changed the trusted
 * certificates. */
static void start_probe(void *argument)
{
    struct health_check *check = argument;
    if (check->connector ||
        invalidation_thread_is_connected(check->daemon->database->invalidation)) {
        connector_cancel(check->connector);
        finish_probe(check,
                     invalidation_thread_is_connected(check->daemon->database->invalidation));
        return;
    }
    char *error = nullptr;
    struct server_options *server_options =
        server_options_new(check->daemon->config->postgres, &error);
    free(error);
    if (server_options) {
        server_options_free(check->server_options);
        check->server_options = server_options;
        server_options->primary = &check->daemon->database->invalidation->primary;
    }
    if (check->server_options)
        check->connector = connector_start(check->daemon->loop, check->server_options, false,
                                           on_connect_result, check);
    timer_set(check->timer, PROBE_TIMEOUT);
}

struct health_check *health_check_start(const struct daemon_handle *daemon)
{
    struct health_check *check = memory_new(sizeof *check);
    check->daemon = daemon;
    check->timer = timer_new(daemon->loop, start_probe, check);
    timer_set(check->timer, PROBE_INTERVAL);
    return check;
}

bool health_check_can_relay(const struct health_check *check)
{
    return invalidation_thread_is_connected(check->daemon->database->invalidation) ||
           check->is_reachable;
}
