#include "invalidation/invalidation_thread.h"

#include "base/clock.h"
#include "base/epoch.h"
#include "base/memory.h"
#include "invalidation/bloom_builder.h"
#include "invalidation/catalog_poller.h"
#include "invalidation/change_stream.h"
#include "invalidation/credential_poller.h"
#include "invalidation/visible_lsn.h"

static constexpr int64_t MAINTENANCE_INTERVAL = 20 * MILLISECOND;
/* Heartbeats keep the barriers' lag below max_lag, so that reads normally need not wait. */
static constexpr int HEARTBEATS_PER_MAX_LAG = 4;

struct invalidation_thread {
    struct visible_lsn_tracker tracker;
    struct change_stream *change_stream;
    struct bloom_builder *bloom_builder;
    struct catalog_poller *catalog_poller;
    struct event *heartbeat_timer;
    struct event *maintenance_timer;
    int64_t max_lag;
};

struct reconfiguration {
    struct task task;
    struct invalidation *invalidation;
    struct config *config;
};

static void on_heartbeat_timer(void *argument)
{
    struct invalidation *invalidation = argument;
    barriers_run_epoch(&invalidation->barriers, BARRIER_ROWS);
    barriers_run_epoch(&invalidation->barriers, BARRIER_CATALOG);
    timer_set(invalidation->thread->heartbeat_timer,
              invalidation->thread->max_lag / HEARTBEATS_PER_MAX_LAG);
}

static void on_maintenance_timer(void *argument)
{
    struct invalidation_thread *thread = argument;
    bloom_builder_on_tick(thread->bloom_builder);
    epoch_collect();
    timer_set(thread->maintenance_timer, MAINTENANCE_INTERVAL);
}

struct invalidation *invalidation_thread_create()
{
    struct invalidation *invalidation =
        memory_new_aligned(alignof(struct invalidation), sizeof *invalidation);
    invalidation->loop = event_loop_new("monitor");
    primary_tracker_init(&invalidation->primary);
    barriers_init(&invalidation->barriers, invalidation->loop);
    struct invalidation_thread *thread = invalidation->thread = memory_new(sizeof *thread);
    thread->change_stream = change_stream_new(invalidation, &thread->tracker);
    thread->bloom_builder = bloom_builder_new(invalidation, &thread->tracker);
    thread->catalog_poller = catalog_poller_new(invalidation, thread->change_stream);
    thread->heartbeat_timer = timer_new(invalidation->loop, on_heartbeat_timer, invalidation);
    thread->maintenance_timer = timer_new(invalidation->loop, on_maintenance_timer, thread);
    return invalidation;
}

void invalidation_thread_start(struct invalidation *invalidation, struct config *config,
                               struct credential_store *credentials)
{
    struct invalidation_thread *thread = invalidation->thread;
    thread->max_lag = config->max_lag;
    catalog_poller_start(thread->catalog_poller, config_retain(config));
    invalidation->credential_poller = credential_poller_start(invalidation, credentials, config);
    timer_set(thread->heartbeat_timer, 0);
    timer_set(thread->maintenance_timer, 0);
    event_loop_start(invalidation->loop);
}

void invalidation_thread_stop(struct invalidation *invalidation)
{
    event_loop_stop(invalidation->loop);
}

static void apply_reconfiguration(struct task *task)
{
    struct reconfiguration *reconfiguration = CONTAINER_OF(task, struct reconfiguration, task);
    struct invalidation_thread *thread = reconfiguration->invalidation->thread;
    credential_poller_reconfigure(reconfiguration->invalidation->credential_poller,
                                  reconfiguration->config);
    thread->max_lag = reconfiguration->config->max_lag;
    catalog_poller_reconfigure(thread->catalog_poller, reconfiguration->config);
    timer_set(thread->heartbeat_timer, 0);
    free(reconfiguration);
}

void invalidation_thread_reconfigure(struct invalidation *invalidation, struct config *config)
{
    struct reconfiguration *reconfiguration = memory_new(sizeof *reconfiguration);
    reconfiguration->invalidation = invalidation;
    reconfiguration->config = config_retain(config);
    event_loop_post(invalidation->loop, &reconfiguration->task, apply_reconfiguration);
}

bool invalidation_thread_is_connected(const struct invalidation *invalidation)
{
    return catalog_poller_is_connected(invalidation->thread->catalog_poller);
}

struct slot_status invalidation_thread_get_slot_status(const struct invalidation *invalidation)
{
    return change_stream_get_slot_status(invalidation->thread->change_stream);
}

void invalidation_thread_write_snapshot(const struct invalidation *invalidation, struct buffer *out)
{
    state_snapshot_write(out, invalidation_get_state(invalidation),
                         invalidation->thread->tracker.delivered_lsn);
}

enum snapshot_usefulness invalidation_thread_merge_snapshot(struct invalidation *invalidation,
                                                            struct bytes snapshot)
{
    return state_snapshot_merge(invalidation_get_mutable_state(invalidation),
                                invalidation->thread->tracker.delivered_lsn, snapshot);
}
