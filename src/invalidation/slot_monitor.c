#include "invalidation/slot_monitor.h"

#include "base/backoff.h"
#include "base/clock.h"
#include "base/log.h"
#include "base/memory.h"

#include <inttypes.h>
#include <pthread.h>

constexpr int64_t POLL_INTERVAL = SECOND;
constexpr int64_t MIN_BLOCKER_AGE = SECOND;
constexpr int64_t BLOCKER_LOG_INTERVAL = 60 * SECOND;
constexpr int64_t MIN_SUSPENSION = SECOND;
constexpr int64_t MAX_SUSPENSION = 300 * SECOND;
/* The time without a suspension that resets the backoff. */
constexpr int64_t MIN_STABLE_DURATION = 600 * SECOND;
/* max_wal_retention = auto, as a multiple of max_wal_size. */
constexpr uint64_t AUTO_RETENTION_FACTOR = 4;

/* $1 is the slot's name. */
static const char *const statements[] = {
    "SELECT *, pg_size_bytes(current_setting('max_wal_size')) AS max_wal_size,"
    " (SELECT greatest(pg_current_wal_lsn() - restart_lsn, 0) FROM pg_replication_slots"
    " WHERE slot_name = $1) AS retained_bytes FROM (" SQL_OPEN_TRANSACTIONS ") AS transactions",
    nullptr,
};

enum monitor_state {
    MONITOR_CLOSED,
    MONITOR_POLLING,
    MONITOR_SUSPENDED, /* polling, with resume_stream pending */
};

struct slot_monitor {
    const struct invalidation *invalidation;
    const struct slot *slot;
    const struct slot_monitor_callbacks *callbacks;
    void *owner;
    struct libpq_connection *connection;
    struct event *poll_timer;
    enum monitor_state state;
    int64_t queried_at;
    struct open_transactions transactions;
    int64_t next_log_at;

    /* A suspension lasts until resume_at, and until transactions up to awaited_xid have ended. */
    struct backoff backoff;
    int64_t resume_at;
    uint32_t awaited_xid;

    pthread_mutex_t status_mutex; /* held by the loop to write, and by other threads to read */
    struct slot_status status;
};

static void set_state(struct slot_monitor *monitor, enum monitor_state state)
{
    monitor->state = state;
}

static void publish_status(struct slot_monitor *monitor, struct slot_status status)
{
    pthread_mutex_lock(&monitor->status_mutex);
    monitor->status = status;
    pthread_mutex_unlock(&monitor->status_mutex);
}

struct slot_status slot_monitor_get_status(struct slot_monitor *monitor)
{
    pthread_mutex_lock(&monitor->status_mutex);
    struct slot_status status = monitor->status;
    pthread_mutex_unlock(&monitor->status_mutex);
    return status;
}

void slot_monitor_suspend_stream(struct slot_monitor *monitor)
{
    if (clock_now() - monitor->resume_at > MIN_STABLE_DURATION)
        backoff_reset(&monitor->backoff);
    set_state(monitor, MONITOR_SUSPENDED);
    monitor->resume_at = clock_now() + backoff_next(&monitor->backoff);
    monitor->awaited_xid = monitor->transactions.newest_xid;
    monitor->callbacks->suspend_stream(monitor->owner);
}

static bool can_resume_stream(const struct slot_monitor *monitor)
{
    return monitor->state == MONITOR_SUSPENDED && clock_now() >= monitor->resume_at &&
           open_transactions_have_ended(&monitor->transactions, monitor->awaited_xid);
}

static void enforce_retention(struct slot_monitor *monitor, struct slot_status *status)
{
    if (monitor->state != MONITOR_POLLING || status->retained_bytes <= status->max_retained_bytes)
        return;
    log_warning("dropping the replication slot, which retains %" PRIu64
                " MB of WAL, over max_wal_retention (%" PRIu64
                " MB); reads are relayed until the write transactions that are open now have ended",
                status->retained_bytes >> 20, status->max_retained_bytes >> 20);
    status->retained_bytes = 0;
    status->drop_count++;
    slot_monitor_suspend_stream(monitor);
}

/* Creating a slot and starting to cache a table both wait for the oldest transaction. */
static struct open_transaction find_blocker(const struct slot_monitor *monitor)
{
    const struct database_state *state = invalidation_get_state(monitor->invalidation);
    bool is_waiting = !state->invalidation_table || database_state_awaits_old_transactions(state);
    const struct open_transaction *oldest = &monitor->transactions.oldest;
    return is_waiting && oldest->age >= MIN_BLOCKER_AGE ? *oldest : (struct open_transaction){};
}

static void log_blocker(struct slot_monitor *monitor, const struct open_transaction *blocker)
{
    bool is_logged =
        blocker->xid == monitor->status.blocker.xid && clock_now() < monitor->next_log_at;
    if (blocker->xid == 0 || is_logged)
        return;
    char *description = open_transaction_describe(blocker);
    log_warning("caching waits for the end of %s", description);
    free(description);
    monitor->next_log_at = clock_now() + BLOCKER_LOG_INTERVAL;
}

/* NULL reads as 0. */
static uint64_t get_size(const PGresult *result, const char *column)
{
    return strtoull(PQgetvalue(result, 0, PQfnumber(result, column)), nullptr, 10);
}

static uint64_t get_retention_limit(const struct slot_monitor *monitor, const PGresult *result)
{
    size_t configured = invalidation_get_catalog(monitor->invalidation)->config->max_wal_retention;
    return configured ? configured : AUTO_RETENTION_FACTOR * get_size(result, "max_wal_size");
}

static void handle_poll_result(void *owner, const PGresult *result)
{
    struct slot_monitor *monitor = owner;
    timer_set(monitor->poll_timer, POLL_INTERVAL);
    open_transactions_update(&monitor->transactions, result, monitor->queried_at);
    struct slot_status status = {
        .retained_bytes = get_size(result, "retained_bytes"),
        .max_retained_bytes = get_retention_limit(monitor, result),
        .drop_count = monitor->status.drop_count,
    };
    enforce_retention(monitor, &status);
    status.blocker = find_blocker(monitor);
    log_blocker(monitor, &status.blocker);
    publish_status(monitor, status);
    if (can_resume_stream(monitor)) {
        set_state(monitor, MONITOR_POLLING);
        monitor->resume_at = clock_now();
        monitor->callbacks->resume_stream(monitor->owner);
    }
}

static void send_poll(void *owner)
{
    struct slot_monitor *monitor = owner;
    monitor->queried_at = clock_now();
    libpq_connection_send_prepared(
        monitor->connection, 0, (const char *[]){monitor->slot->name, nullptr}, handle_poll_result);
}

static void on_opened(void *owner)
{
    struct slot_monitor *monitor = owner;
    if (monitor->callbacks->check_server(monitor->owner, monitor->connection))
        send_poll(monitor);
}

static void on_lost(void *owner, const char *reason)
{
    struct slot_monitor *monitor = owner;
    monitor->callbacks->fail_stream(monitor->owner, reason);
}

struct slot_monitor *slot_monitor_new(struct invalidation *invalidation, const struct slot *slot,
                                      const struct slot_monitor_callbacks *callbacks, void *owner)
{
    static const struct libpq_connection_options options = {
        .name = "seawall slot",
        .settings = "SET jit = off; SET plan_cache_mode = force_generic_plan",
        .statements = statements,
        .opened = on_opened,
        .lost = on_lost,
    };
    struct slot_monitor *monitor = memory_new(sizeof *monitor);
    *monitor = (struct slot_monitor){
        .invalidation = invalidation,
        .slot = slot,
        .callbacks = callbacks,
        .owner = owner,
        .connection = libpq_connection_new(invalidation->loop, &options, monitor),
        .poll_timer = timer_new(invalidation->loop, send_poll, monitor),
        .backoff = {.min_delay = MIN_SUSPENSION, .max_delay = MAX_SUSPENSION},
    };
    pthread_mutex_init(&monitor->status_mutex, nullptr);
    return monitor;
}

void slot_monitor_open(struct slot_monitor *monitor, const char *conninfo)
{
    if (monitor->state != MONITOR_CLOSED)
        return;
    set_state(monitor, MONITOR_POLLING);
    libpq_connection_open(monitor->connection, conninfo);
}

void slot_monitor_close(struct slot_monitor *monitor)
{
    libpq_connection_close(monitor->connection);
    event_del(monitor->poll_timer);
    set_state(monitor, MONITOR_CLOSED);
    monitor->transactions = (struct open_transactions){};
    publish_status(monitor,
                   (struct slot_status){.max_retained_bytes = monitor->status.max_retained_bytes,
                                        .drop_count = monitor->status.drop_count});
}
