#include "invalidation/change_stream.h"

#include "base/clock.h"
#include "base/log.h"
#include "base/memory.h"
#include "invalidation/invalidator.h"
#include "invalidation/replication_stream.h"
#include "invalidation/retry_policy.h"
#include "invalidation/slot.h"
#include "invalidation/wal_barrier.h"

/* A stream that fails sooner after its start does not reset the backoff. */
static constexpr int64_t MIN_STABLE_DURATION = 2 * SECOND;

enum change_stream_state {
    CHANGE_STREAM_STOPPED,
    CHANGE_STREAM_AWAITING_RETRY,
    CHANGE_STREAM_SUSPENDED, /* without a slot, until the slot monitor resumes it */
    CHANGE_STREAM_CONNECTING,
    CHANGE_STREAM_RUNNING,
};

struct change_stream {
    struct invalidation *invalidation;
    struct visible_lsn_tracker *tracker;
    struct slot slot;
    struct slot_monitor *slot_monitor;
    struct replication_stream *replication;
    struct wal_barrier *wal_barrier;

    enum change_stream_state state;
    int64_t state_changed_at;
    struct event *retry_timer;
    struct retry_policy retry_policy;
    bool has_server_mismatch;
};

/* Cancels a pending retry. */
static void set_state(struct change_stream *stream, enum change_stream_state state)
{
    stream->state = state;
    stream->state_changed_at = clock_now();
    event_del(stream->retry_timer);
}

/* The state is replaced before the barrier is closed, because that releases waiting reads. */
static void close_replication(struct change_stream *stream, bool has_failed)
{
    visible_lsn_stop(stream->tracker);
    state_publisher_stop_stream(&stream->invalidation->publisher, has_failed);
    replication_stream_close(stream->replication);
    wal_barrier_close(stream->wal_barrier);
}

static void stop_stream(struct change_stream *stream, bool has_failed)
{
    close_replication(stream, has_failed);
    slot_monitor_close(stream->slot_monitor);
    set_state(stream, CHANGE_STREAM_STOPPED);
}

static void fail_stream(void *owner, const char *reason)
{
    struct change_stream *stream = owner;
    bool was_running = stream->state == CHANGE_STREAM_RUNNING;
    if (was_running && clock_now() - stream->state_changed_at > MIN_STABLE_DURATION)
        retry_policy_reset(&stream->retry_policy);
    const char *summary = was_running ? "the change feed was lost"
                                      : "the change feed cannot start, so reads are relayed "
                                        "(seawall check says how to fix it)";
    int64_t delay = retry_policy_record_failure(&stream->retry_policy, summary, reason);
    stop_stream(stream, !was_running);
    set_state(stream, CHANGE_STREAM_AWAITING_RETRY);
    timer_set(stream->retry_timer, delay);
}

static void connect_stream(void *owner)
{
    struct change_stream *stream = owner;
    const struct catalog *catalog = invalidation_get_catalog(stream->invalidation);
    set_state(stream, CHANGE_STREAM_CONNECTING);
    if (catalog->is_standby) {
        fail_stream(stream, "the server is a standby; point `postgres` at the primary");
        return;
    }
    slot_monitor_open(stream->slot_monitor, catalog->config->postgres);
    wal_barrier_open(stream->wal_barrier, catalog->config->postgres);
}

static void suspend_stream(void *owner)
{
    close_replication(owner, true);
    set_state(owner, CHANGE_STREAM_SUSPENDED);
}

static bool check_server(void *owner, const struct libpq_connection *connection)
{
    struct change_stream *stream = owner;
    if (libpq_connection_has_server_id(connection,
                                       invalidation_get_catalog(stream->invalidation)->server_id))
        return true;
    stream->has_server_mismatch = true;
    fail_stream(stream, "the database has moved to another server");
    return false;
}

static void on_barrier_ready(void *owner)
{
    struct change_stream *stream = owner;
    replication_stream_open(stream->replication,
                            invalidation_get_catalog(stream->invalidation)->config->postgres);
}

static void on_replication_started(void *owner, uint64_t start_lsn)
{
    struct change_stream *stream = owner;
    set_state(stream, CHANGE_STREAM_RUNNING);
    struct invalidation_table *table =
        state_publisher_start_stream(&stream->invalidation->publisher);
    visible_lsn_start(stream->tracker, start_lsn, &table->visible_lsn);
    barriers_require(&stream->invalidation->barriers, BARRIER_BOTH);
    wal_barrier_wait_for_old_transactions(stream->wal_barrier);
    log_info("the change feed is running");
}

static void on_replication_progress(void *owner, uint64_t lsn)
{
    visible_lsn_record_progress(((struct change_stream *)owner)->tracker, lsn);
}

static void on_replication_input_processed(void *owner)
{
    wal_barrier_advance(((struct change_stream *)owner)->wal_barrier);
}

static void on_replication_lost(void *owner, const char *reason)
{
    struct change_stream *stream = owner;
    if (!slot_has_timed_out(&stream->slot)) {
        fail_stream(stream, reason);
        return;
    }
    log_warning("the replication slot was not created, so reads are relayed until the write "
                "transactions that are open now have ended: %s",
                reason);
    slot_monitor_suspend_stream(stream->slot_monitor);
}

static void on_catalog_outdated(void *owner)
{
    barriers_require(&((struct change_stream *)owner)->invalidation->barriers, BARRIER_CATALOG);
}

static void on_commit_applied(void *owner, const struct pgoutput_message *commit)
{
    struct change_stream *stream = owner;
    wal_barrier_record_commit(stream->wal_barrier, commit->xid);
    visible_lsn_record_commit(stream->tracker, commit->xid, commit->commit_lsn, commit->end_lsn);
}

static bool needs_stream(const struct catalog *catalog)
{
    for (size_t i = 0; i < catalog->resolved_prefix_count; i++)
        if (resolved_prefix_needs_stream(&catalog->resolved_prefixes[i]))
            return true;
    return false;
}

static bool has_newly_published_table(const struct change_stream *stream)
{
    return stream->state == CHANGE_STREAM_RUNNING &&
           database_state_awaits_old_transactions(invalidation_get_state(stream->invalidation));
}

void change_stream_install_catalog(struct change_stream *stream, struct catalog *catalog)
{
    const struct database_state *old_state = invalidation_get_state(stream->invalidation);
    if (old_state && (old_state->catalog->server_instance_id != catalog->server_instance_id ||
                      !needs_stream(catalog))) {
        stop_stream(stream, false);
        retry_policy_reset(&stream->retry_policy);
    }
    state_publisher_set_catalog(&stream->invalidation->publisher, catalog,
                                stream->tracker->delivered_lsn);
    if (has_newly_published_table(stream) && catalog->has_publication_race)
        stop_stream(stream, false);
    stream->has_server_mismatch = false;
    bool can_connect =
        stream->state == CHANGE_STREAM_STOPPED || stream->state == CHANGE_STREAM_AWAITING_RETRY;
    if (has_newly_published_table(stream))
        wal_barrier_wait_for_old_transactions(stream->wal_barrier);
    else if (can_connect && needs_stream(catalog))
        connect_stream(stream);
}

bool change_stream_has_server_mismatch(const struct change_stream *stream)
{
    return stream->has_server_mismatch;
}

struct slot_status change_stream_get_slot_status(const struct change_stream *stream)
{
    return slot_monitor_get_status(stream->slot_monitor);
}

struct change_stream *change_stream_new(struct invalidation *invalidation,
                                        struct visible_lsn_tracker *tracker)
{
    static const struct slot_monitor_callbacks monitor_callbacks = {
        .check_server = check_server,
        .suspend_stream = suspend_stream,
        .resume_stream = connect_stream,
        .fail_stream = fail_stream,
    };
    static const struct invalidator_callbacks invalidator_callbacks = {
        .on_catalog_outdated = on_catalog_outdated,
        .on_commit_applied = on_commit_applied,
    };
    static const struct replication_stream_callbacks replication_callbacks = {
        .check_server = check_server,
        .on_started = on_replication_started,
        .on_progress = on_replication_progress,
        .on_input_processed = on_replication_input_processed,
        .on_protocol_error = fail_stream,
        .on_connection_lost = on_replication_lost,
    };
    static const struct wal_barrier_callbacks barrier_callbacks = {
        .check_server = check_server,
        .on_ready = on_barrier_ready,
        .on_failed = fail_stream,
    };
    struct change_stream *stream = memory_new(sizeof *stream);
    stream->invalidation = invalidation;
    stream->tracker = tracker;
    stream->slot_monitor =
        slot_monitor_new(invalidation, &stream->slot, &monitor_callbacks, stream);
    struct invalidator *invalidator =
        invalidator_new(INVALIDATOR_DEFAULT_LIMITS, &invalidator_callbacks, stream);
    stream->replication = replication_stream_new(invalidation, &stream->slot, invalidator,
                                                 &replication_callbacks, stream);
    stream->wal_barrier =
        wal_barrier_new(invalidation, tracker, stream->replication, &barrier_callbacks, stream);
    stream->retry_timer = timer_new(invalidation->loop, connect_stream, stream);
    retry_policy_init(&stream->retry_policy);
    return stream;
}
