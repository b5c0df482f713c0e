#include "invalidation/wal_barrier.h"

#include "base/clock.h"
#include "base/hash.h"
#include "base/memory.h"
#include "catalog/catalog_load.h"
#include "invalidation/awaited_commits.h"
#include "invalidation/lsn.h"

#include <stdlib.h>
#include <string.h>

static constexpr int64_t FAST_POLL_INTERVAL = MILLISECOND;
static constexpr int64_t SLOW_POLL_INTERVAL = 20 * MILLISECOND;
/* The flush LSN can lie inside a record, where the stream never reaches it. */
static constexpr int64_t MAX_DELAY_BEFORE_FLUSH = 2 * MILLISECOND;

#define SQL_SNAPSHOT                                                                               \
    "SELECT pg_current_snapshot(), pg_current_wal_flush_lsn(), pg_current_wal_insert_lsn(),"       \
    " current_setting('synchronous_standby_names')"
/* If another session has just unpublished or replaced a table, the stream omits a client's own
 * write to it. This value then changes. $1 and $2 are the tables' OIDs and names. */
#define SQL_PUBLICATION_FINGERPRINT                                                                \
    "concat_ws('/', (SELECT sum(xmin::text::int8) FROM pg_publication),"                           \
    " (SELECT sum(xmin::text::int8) FROM pg_publication_rel WHERE prrelid = ANY ($1::oid[])),"     \
    " (SELECT sum(xmin::text::int8) FROM pg_class WHERE relname = ANY ($2::name[])))"

enum {
    COLUMN_SNAPSHOT,
    COLUMN_FLUSH_LSN,
    COLUMN_INSERT_LSN,
    COLUMN_STANDBY_NAMES,
    COLUMN_PUBLICATION_FINGERPRINT,
};

enum {
    QUERY_SNAPSHOT,
    QUERY_SNAPSHOT_AND_PUBLICATION,
    QUERY_FLUSH,
    QUERY_NEW_XID,
};

static const char *const statements[] = {
    [QUERY_SNAPSHOT] = SQL_SNAPSHOT,
    [QUERY_SNAPSHOT_AND_PUBLICATION] = SQL_SNAPSHOT ", " SQL_PUBLICATION_FINGERPRINT,
    [QUERY_FLUSH] = "SELECT pg_logical_emit_message(true, 'seawall', '')",
    [QUERY_NEW_XID] = "SELECT pg_current_xact_id()",
    nullptr,
};

enum epoch_state {
    EPOCH_NONE,
    EPOCH_SNAPSHOT_DUE,
    EPOCH_SNAPSHOT_SENT,
    /* In the following states the epoch waits for the stream. */
    EPOCH_WAITING,
    EPOCH_FLUSH_DUE,
    EPOCH_FLUSH_SENT,
};

/* The wait for old transactions assigns a new xid, and polls until every lower one has ended. */
enum xid_wait_state {
    XID_WAIT_NONE,
    XID_WAIT_QUERY_DUE,
    XID_WAIT_QUERY_SENT,
    XID_WAIT_POLLING,
};

struct wal_barrier {
    struct invalidation *invalidation;
    struct visible_lsn_tracker *tracker;
    struct replication_stream *stream;
    const struct wal_barrier_callbacks *callbacks;
    void *owner;
    struct libpq_connection *connection;
    struct event *poll_timer;

    bool is_snapshot_due; /* for another purpose than an epoch */
    uint64_t delivered_lsn_at_query;
    uint64_t publication_hash;

    enum epoch_state epoch_state;
    int64_t epoch_state_changed_at;
    uint64_t flush_lsn;
    uint64_t insert_lsn;

    enum xid_wait_state xid_wait_state;
    uint64_t awaited_xid;

    struct awaited_commits awaited_commits;
};

static void send_next_query(struct wal_barrier *barrier);

static void set_epoch_state(struct wal_barrier *barrier, enum epoch_state state)
{
    bool is_finished = barrier->epoch_state != EPOCH_NONE && state == EPOCH_NONE;
    barrier->epoch_state = state;
    barrier->epoch_state_changed_at = clock_now();
    if (is_finished)
        barriers_finish_epoch(&barrier->invalidation->barriers, BARRIER_ROWS);
}

static void set_xid_wait_state(struct wal_barrier *barrier, enum xid_wait_state state)
{
    barrier->xid_wait_state = state;
}

static bool is_streaming(const struct wal_barrier *barrier)
{
    const struct database_state *state = invalidation_get_state(barrier->invalidation);
    return state && state->invalidation_table;
}

static bool is_waiting_for_stream(const struct wal_barrier *barrier)
{
    return barrier->epoch_state >= EPOCH_WAITING;
}

static bool needs_flush(const struct wal_barrier *barrier)
{
    return barrier->epoch_state == EPOCH_WAITING && barrier->flush_lsn < barrier->insert_lsn &&
           (barrier->tracker->delivered_lsn >= barrier->flush_lsn ||
            clock_now() - barrier->epoch_state_changed_at > MAX_DELAY_BEFORE_FLUSH);
}

static void check_epoch(struct wal_barrier *barrier)
{
    if (!is_waiting_for_stream(barrier))
        return;
    if (awaited_commits_are_delivered(&barrier->awaited_commits) ||
        barrier->tracker->delivered_lsn >= barrier->insert_lsn)
        set_epoch_state(barrier, EPOCH_NONE);
    else if (needs_flush(barrier))
        set_epoch_state(barrier, EPOCH_FLUSH_DUE);
}

static void check_old_transactions(struct wal_barrier *barrier)
{
    if (barrier->xid_wait_state != XID_WAIT_POLLING ||
        barrier->tracker->snapshot.xmin <= barrier->awaited_xid)
        return;
    set_xid_wait_state(barrier, XID_WAIT_NONE);
    database_state_start_tracking(invalidation_get_mutable_state(barrier->invalidation),
                                  barrier->tracker->delivered_lsn);
}

static void check_publication(struct wal_barrier *barrier, const char *fingerprint)
{
    uint64_t hash = hash_stable(bytes_from_string(fingerprint), 0);
    if (hash != barrier->publication_hash)
        barriers_require(&barrier->invalidation->barriers, BARRIER_CATALOG);
    barrier->publication_hash = hash;
}

/* Reports a failure and returns false if PostgreSQL could count the stream as a standby. */
static bool check_standby_names(struct wal_barrier *barrier, const PGresult *result)
{
    const char *names = PQgetvalue(result, 0, COLUMN_STANDBY_NAMES);
    if (!strchr(names, '*') && !strcasestr(names, "seawall"))
        return true;
    barrier->callbacks->on_failed(barrier->owner,
                                  "synchronous_standby_names matches it, so it would stand in for "
                                  "a standby; list the standbys by name");
    return false;
}

static void handle_snapshot(void *owner, const PGresult *result)
{
    struct wal_barrier *barrier = owner;
    if (!check_standby_names(barrier, result))
        return;
    if (!visible_lsn_record_snapshot(barrier->tracker, PQgetvalue(result, 0, COLUMN_SNAPSHOT))) {
        barrier->callbacks->on_failed(barrier->owner, "PostgreSQL sent a malformed snapshot");
        return;
    }
    if (PQnfields(result) > COLUMN_PUBLICATION_FINGERPRINT)
        check_publication(barrier, PQgetvalue(result, 0, COLUMN_PUBLICATION_FINGERPRINT));
    /* synchronous_standby_names did not match after these commits were delivered, so none of them
     * can take this acknowledgement for that of a standby. */
    replication_stream_acknowledge(barrier->stream, barrier->delivered_lsn_at_query);
    if (barrier->epoch_state == EPOCH_SNAPSHOT_SENT) {
        set_epoch_state(barrier, EPOCH_WAITING);
        barrier->flush_lsn = lsn_parse(PQgetvalue(result, 0, COLUMN_FLUSH_LSN));
        barrier->insert_lsn = lsn_parse(PQgetvalue(result, 0, COLUMN_INSERT_LSN));
        awaited_commits_begin_epoch(&barrier->awaited_commits, &barrier->tracker->snapshot);
    }
    check_old_transactions(barrier);
    wal_barrier_advance(barrier);
}

static void handle_flush(void *owner, const PGresult *)
{
    send_next_query(owner);
}

static void handle_new_xid(void *owner, const PGresult *result)
{
    struct wal_barrier *barrier = owner;
    /* Otherwise the wait was restarted, and needs a newer xid. */
    if (barrier->xid_wait_state == XID_WAIT_QUERY_SENT) {
        set_xid_wait_state(barrier, XID_WAIT_POLLING);
        barrier->awaited_xid = strtoull(PQgetvalue(result, 0, 0), nullptr, 10);
        barrier->is_snapshot_due = true;
    }
    send_next_query(barrier);
}

static void query_snapshot(struct wal_barrier *barrier)
{
    if (barrier->epoch_state == EPOCH_SNAPSHOT_DUE)
        set_epoch_state(barrier, EPOCH_SNAPSHOT_SENT);
    barrier->is_snapshot_due = false;
    barrier->delivered_lsn_at_query = barrier->tracker->delivered_lsn;
    if (barrier->epoch_state != EPOCH_SNAPSHOT_SENT ||
        !barriers_consume_writes(&barrier->invalidation->barriers)) {
        libpq_connection_send_prepared(barrier->connection, QUERY_SNAPSHOT, nullptr,
                                       handle_snapshot);
        return;
    }
    const char *parameters[CATALOG_FINGERPRINT_PARAMETER_COUNT];
    catalog_get_fingerprint_parameters(invalidation_get_catalog(barrier->invalidation), parameters);
    const char *values[] = {parameters[CATALOG_PARAMETER_RELATION_OIDS],
                            parameters[CATALOG_PARAMETER_RELATION_NAMES], nullptr};
    libpq_connection_send_prepared(barrier->connection, QUERY_SNAPSHOT_AND_PUBLICATION, values,
                                   handle_snapshot);
}

static void schedule_poll(struct wal_barrier *barrier)
{
    if (evtimer_pending(barrier->poll_timer, nullptr))
        return;
    if (visible_lsn_needs_snapshot(barrier->tracker) || barrier->epoch_state == EPOCH_WAITING)
        timer_set(barrier->poll_timer, FAST_POLL_INTERVAL);
    else if (barrier->xid_wait_state == XID_WAIT_POLLING ||
             barrier->epoch_state == EPOCH_FLUSH_SENT)
        timer_set(barrier->poll_timer, SLOW_POLL_INTERVAL);
}

static void send_next_query(struct wal_barrier *barrier)
{
    if (!libpq_connection_is_idle(barrier->connection) || !is_streaming(barrier))
        return;
    if (barrier->epoch_state == EPOCH_FLUSH_DUE) {
        set_epoch_state(barrier, EPOCH_FLUSH_SENT);
        libpq_connection_send_prepared(barrier->connection, QUERY_FLUSH, nullptr, handle_flush);
    } else if (barrier->xid_wait_state == XID_WAIT_QUERY_DUE) {
        set_xid_wait_state(barrier, XID_WAIT_QUERY_SENT);
        libpq_connection_send_prepared(barrier->connection, QUERY_NEW_XID, nullptr, handle_new_xid);
    } else if (barrier->epoch_state == EPOCH_SNAPSHOT_DUE || barrier->is_snapshot_due) {
        query_snapshot(barrier);
    } else {
        schedule_poll(barrier);
    }
}

static void on_poll_timer(void *argument)
{
    struct wal_barrier *barrier = argument;
    if (replication_stream_is_unresponsive(barrier->stream)) {
        barrier->callbacks->on_failed(barrier->owner,
                                      "PostgreSQL's WAL sender has not answered for a minute");
        return;
    }
    barrier->is_snapshot_due =
        visible_lsn_needs_snapshot(barrier->tracker) || barrier->xid_wait_state == XID_WAIT_POLLING;
    if (is_waiting_for_stream(barrier))
        replication_stream_request_keepalive(barrier->stream);
    wal_barrier_advance(barrier);
}

void wal_barrier_record_commit(struct wal_barrier *barrier, uint32_t xid)
{
    awaited_commits_record_delivery(&barrier->awaited_commits, xid);
}

void wal_barrier_advance(struct wal_barrier *barrier)
{
    check_epoch(barrier);
    send_next_query(barrier);
}

void wal_barrier_wait_for_old_transactions(struct wal_barrier *barrier)
{
    set_xid_wait_state(barrier, XID_WAIT_QUERY_DUE);
    send_next_query(barrier);
}

static void begin_epoch(void *owner)
{
    struct wal_barrier *barrier = owner;
    set_epoch_state(barrier, EPOCH_SNAPSHOT_DUE);
    if (is_streaming(barrier))
        send_next_query(barrier);
    else
        set_epoch_state(barrier, EPOCH_NONE);
}

static void handle_initial_check(void *owner, const PGresult *result)
{
    struct wal_barrier *barrier = owner;
    if (check_standby_names(barrier, result))
        barrier->callbacks->on_ready(barrier->owner);
}

static void on_opened(void *owner)
{
    struct wal_barrier *barrier = owner;
    if (barrier->callbacks->check_server(barrier->owner, barrier->connection))
        libpq_connection_send_prepared(barrier->connection, QUERY_SNAPSHOT, nullptr,
                                       handle_initial_check);
}

static void on_lost(void *owner, const char *reason)
{
    struct wal_barrier *barrier = owner;
    barrier->callbacks->on_failed(barrier->owner, reason);
}

struct wal_barrier *wal_barrier_new(struct invalidation *invalidation,
                                    struct visible_lsn_tracker *tracker,
                                    struct replication_stream *stream,
                                    const struct wal_barrier_callbacks *callbacks, void *owner)
{
    static const struct libpq_connection_options options = {
        .name = "seawall barrier",
        .settings = "SET synchronous_commit = local; SET default_transaction_read_only = off;"
                    "SET plan_cache_mode = force_generic_plan;" CATALOG_QUERY_SETTINGS,
        .statements = statements,
        .opened = on_opened,
        .lost = on_lost,
    };
    struct wal_barrier *barrier = memory_new(sizeof *barrier);
    barrier->invalidation = invalidation;
    barrier->tracker = tracker;
    barrier->stream = stream;
    barrier->callbacks = callbacks;
    barrier->owner = owner;
    barrier->connection = libpq_connection_new(invalidation->loop, &options, barrier);
    barrier->poll_timer = timer_new(invalidation->loop, on_poll_timer, barrier);
    barriers_set_runner(&invalidation->barriers, BARRIER_ROWS, begin_epoch, barrier);
    return barrier;
}

void wal_barrier_open(struct wal_barrier *barrier, const char *conninfo)
{
    libpq_connection_open(barrier->connection, conninfo);
}

void wal_barrier_close(struct wal_barrier *barrier)
{
    libpq_connection_close(barrier->connection);
    event_del(barrier->poll_timer);
    barrier->is_snapshot_due = false;
    awaited_commits_reset(&barrier->awaited_commits);
    set_xid_wait_state(barrier, XID_WAIT_NONE);
    set_epoch_state(barrier, EPOCH_NONE);
}
