#include "invalidation/bloom_builder.h"

#include "base/clock.h"
#include "base/epoch.h"
#include "base/log.h"
#include "base/memory.h"
#include "invalidation/bloom_filter.h"
#include "invalidation/copy_row.h"
#include "invalidation/scan_session.h"
#include "invalidation/scan_sql.h"
#include "sql/row_key.h"

static constexpr int64_t RETRY_DELAY = 5 * SECOND;
static constexpr int64_t YIELD_RETRY_DELAY = 250 * MILLISECOND;
/* The next scan of a prefix waits for this multiple of the last one's duration. */
static constexpr int IDLE_TIME_FACTOR = 10;
static constexpr int64_t VISIBILITY_POLL_INTERVAL = MILLISECOND;

enum scan_state {
    SCAN_IDLE,
    SCAN_AWAITING_RESULT, /* of a query, or of scan_session_open */
    SCAN_AWAITING_VISIBILITY,
    SCAN_READING_ROWS,
    SCAN_READING_RESULTS, /* between the COPY commands of a batch, and after the last */
};

/* The scan of one prefix. */
struct scan {
    enum scan_state state;
    int64_t started_at;
    struct scan_relations relations;
    struct bloom_filter *filter;
    uint64_t allocated_at_lsn; /* the filter has the keys of every commit from here on */
    size_t next_relation_index;
    size_t row_count;
    bool is_second_pass; /* the filter is sized by the first pass's row_count */
};

struct bloom_builder {
    struct invalidation *invalidation;
    const struct visible_lsn_tracker *tracker;
    struct scan_session *session;
    struct libpq_connection *connection; /* of `session` */
    struct event *visibility_timer;
    struct buffer key;
    size_t prefix_index; /* of the current or last scan; searches start there */
    struct scan scan;
};

static void end_scan(struct bloom_builder *builder)
{
    event_del(builder->visibility_timer);
    scan_relations_clear(&builder->scan.relations);
    bloom_filter_free(builder->scan.filter);
    builder->scan = (struct scan){};
}

/* Returns the prefix being scanned. If the current state has dropped the pending filter, it ends
 * the scan and returns nullptr. */
static const struct resolved_prefix *find_scanned_prefix(struct bloom_builder *builder)
{
    const struct database_state *state = invalidation_get_state(builder->invalidation);
    size_t count = state->catalog->resolved_prefix_count;
    for (size_t i = 0; i < count; i++) {
        size_t index = (builder->prefix_index + i) % count;
        if (state->keyspaces[index].pending_filter == builder->scan.filter)
            return &state->catalog->resolved_prefixes[index];
    }
    scan_session_close(builder->session);
    end_scan(builder);
    return nullptr;
}

static struct keyspace_state *get_keyspace(const struct bloom_builder *builder,
                                           const struct resolved_prefix *resolved_prefix)
{
    return &invalidation_get_mutable_state(builder->invalidation)
                ->keyspaces[resolved_prefix->index];
}

static int64_t get_scan_duration(const struct bloom_builder *builder)
{
    return clock_now() - builder->scan.started_at;
}

static void replace_pending_filter(struct bloom_builder *builder,
                                   const struct resolved_prefix *resolved_prefix)
{
    bloom_filter_free(builder->scan.filter);
    builder->scan.filter = memory_new(sizeof *builder->scan.filter);
    get_keyspace(builder, resolved_prefix)->pending_filter = builder->scan.filter;
}

static bool is_scan_due(const struct database_state *state,
                        const struct resolved_prefix *resolved_prefix, int64_t now)
{
    const struct keyspace_state *keyspace = &state->keyspaces[resolved_prefix->index];
    if (!resolved_prefix_needs_filter(resolved_prefix) ||
        !database_state_is_caching(state, resolved_prefix) || now < keyspace->next_scan_at)
        return false;
    const struct bloom_filter *filter = keyspace->filter;
    int64_t interval = resolved_prefix->prefix->bloom_rebuild;
    return !filter || bloom_filter_needs_rebuild(filter) ||
           (interval > 0 && now - filter->built_at > interval);
}

/* Closes the session if no scan is due. */
static void start_next_scan(struct bloom_builder *builder)
{
    const struct database_state *state = invalidation_get_state(builder->invalidation);
    const struct catalog *catalog = state->catalog;
    int64_t now = clock_now();
    for (size_t i = 0; i < catalog->resolved_prefix_count; i++) {
        size_t index = (builder->prefix_index + i) % catalog->resolved_prefix_count;
        if (!is_scan_due(state, &catalog->resolved_prefixes[index], now))
            continue;
        builder->prefix_index = index;
        builder->scan = (struct scan){.state = SCAN_AWAITING_RESULT, .started_at = now};
        replace_pending_filter(builder, &catalog->resolved_prefixes[index]);
        scan_session_open(builder->session, catalog);
        return;
    }
    scan_session_close(builder->session);
}

/* The session must be idle or closed. */
static void finish_scan(struct bloom_builder *builder, struct keyspace_state *keyspace,
                        int64_t next_scan_delay)
{
    keyspace->pending_filter = nullptr;
    keyspace->next_scan_at = clock_now() + next_scan_delay;
    end_scan(builder);
    start_next_scan(builder);
}

static void restart_scan(struct bloom_builder *builder, const char *cause)
{
    const struct resolved_prefix *resolved_prefix = find_scanned_prefix(builder);
    if (!resolved_prefix)
        return;
    log_info("prefix %s: its Bloom filter scan %s, and will restart", resolved_prefix->prefix->name,
             cause);
    struct keyspace_state *keyspace = get_keyspace(builder, resolved_prefix);
    keyspace->scan_interruption = SCAN_YIELDED;
    finish_scan(builder, keyspace, YIELD_RETRY_DELAY + get_scan_duration(builder));
}

static void on_yielded(void *owner)
{
    restart_scan(owner, "yielded to a lock request");
}

static void fail_scan(void *owner, const char *reason)
{
    struct bloom_builder *builder = owner;
    const struct resolved_prefix *resolved_prefix = find_scanned_prefix(builder);
    if (!resolved_prefix)
        return;
    struct keyspace_state *keyspace = get_keyspace(builder, resolved_prefix);
    if (atomic_exchange(&keyspace->scan_interruption, SCAN_FAILED) != SCAN_FAILED)
        log_warning("prefix %s: cannot build its Bloom filter yet: %s",
                    resolved_prefix->prefix->name, reason);
    finish_scan(builder, keyspace, RETRY_DELAY + IDLE_TIME_FACTOR * get_scan_duration(builder));
}

static void publish_filter(struct bloom_builder *builder,
                           const struct resolved_prefix *resolved_prefix)
{
    struct keyspace_state *keyspace = get_keyspace(builder, resolved_prefix);
    struct bloom_filter *filter = builder->scan.filter;
    int64_t duration = get_scan_duration(builder);
    filter->built_at = clock_now();
    struct bloom_filter *old_filter = atomic_exchange(&keyspace->filter, filter);
    if (old_filter)
        epoch_retire(old_filter, bloom_filter_free);
    log_info("prefix %s: built a Bloom filter of %zu keys in %.2f s", resolved_prefix->prefix->name,
             (size_t)filter->key_count, (double)duration / SECOND);
    builder->scan.filter = nullptr;
    keyspace->scan_interruption = SCAN_NOT_INTERRUPTED;
    finish_scan(builder, keyspace, IDLE_TIME_FACTOR * duration);
}

static void handle_final_relations(void *session, const PGresult *result)
{
    struct bloom_builder *builder = scan_session_get_owner(session);
    const struct resolved_prefix *resolved_prefix = find_scanned_prefix(builder);
    if (!resolved_prefix)
        return;
    struct scan_relations relations = scan_relations_read(result);
    if (digest_equal(&relations.version, &builder->scan.relations.version))
        publish_filter(builder, resolved_prefix);
    else
        restart_scan(builder, "overlapped DDL on its table");
    scan_relations_clear(&relations);
}

/* Allocates the pending filter. The COPY commands start once the earlier commits are visible. */
static void start_pass(struct bloom_builder *builder, const struct resolved_prefix *resolved_prefix,
                       size_t expected_row_count)
{
    struct scan *scan = &builder->scan;
    if (!bloom_filter_allocate(scan->filter, expected_row_count,
                               resolved_prefix->prefix->bloom_false_positives)) {
        fail_scan(builder,
                  "the table has too many rows; set bloom = off, or allow more false positives");
        return;
    }
    scan->allocated_at_lsn = builder->tracker->delivered_lsn;
    scan->next_relation_index = scan->row_count = 0;
    scan->state = SCAN_AWAITING_VISIBILITY;
    timer_set(builder->visibility_timer, 0);
}

static void finish_pass(struct bloom_builder *builder,
                        const struct resolved_prefix *resolved_prefix)
{
    struct scan *scan = &builder->scan;
    if (scan->is_second_pass || bloom_filter_is_sized_for(scan->filter, scan->row_count)) {
        scan->state = SCAN_AWAITING_RESULT;
        scan_relations_query(builder->connection, resolved_prefix, handle_final_relations);
        return;
    }
    scan->is_second_pass = true;
    replace_pending_filter(builder, resolved_prefix);
    start_pass(builder, resolved_prefix, scan->row_count);
}

static void on_copy_started(void *session, const PGresult *);

static void send_next_batch(struct bloom_builder *builder,
                            const struct resolved_prefix *resolved_prefix)
{
    struct scan *scan = &builder->scan;
    if (scan->next_relation_index == scan->relations.count) {
        finish_pass(builder, resolved_prefix);
        return;
    }
    struct buffer sql = {};
    scan->next_relation_index =
        scan_sql_add_copies(&sql, &scan->relations, scan->next_relation_index, resolved_prefix);
    scan->state = SCAN_AWAITING_RESULT;
    libpq_connection_send_query(builder->connection, buffer_string(&sql), on_copy_started);
    buffer_free(&sql);
}

/* Returns whether the COPY has ended. */
static bool read_rows(struct bloom_builder *builder, const struct resolved_prefix *resolved_prefix)
{
    PGconn *handle = libpq_connection_get_handle(builder->connection);
    char *row;
    int size;
    while ((size = PQgetCopyData(handle, &row, 1)) > 0) {
        if (copy_row_read_key(&builder->key, row, size)) {
            bloom_filter_add(builder->scan.filter,
                             row_key_hash(resolved_prefix, buffer_bytes(&builder->key)));
            builder->scan.row_count++;
        }
        PQfreemem(row);
    }
    if (size == -2)
        libpq_connection_fail(builder->connection, PQerrorMessage(handle));
    return size == -1;
}

/* Returns whether the batch has ended without an error. */
static bool read_batch(struct bloom_builder *builder, const struct resolved_prefix *resolved_prefix)
{
    PGconn *handle = libpq_connection_get_handle(builder->connection);
    while (builder->scan.state != SCAN_READING_ROWS || read_rows(builder, resolved_prefix)) {
        builder->scan.state = SCAN_READING_RESULTS;
        if (PQisBusy(handle))
            return false;
        PGresult *result = PQgetResult(handle);
        if (!result)
            return true;
        ExecStatusType status = PQresultStatus(result);
        PQclear(result);
        if (status == PGRES_COPY_OUT) {
            builder->scan.state = SCAN_READING_ROWS;
        } else if (status != PGRES_COMMAND_OK) {
            libpq_connection_fail(builder->connection, PQerrorMessage(handle));
            return false;
        }
    }
    return false;
}

static void on_readable(void *owner)
{
    struct bloom_builder *builder = owner;
    if (builder->scan.state != SCAN_READING_ROWS && builder->scan.state != SCAN_READING_RESULTS)
        return;
    const struct resolved_prefix *resolved_prefix = find_scanned_prefix(builder);
    if (resolved_prefix && read_batch(builder, resolved_prefix))
        send_next_batch(builder, resolved_prefix);
}

static void on_copy_started(void *session, const PGresult *)
{
    struct bloom_builder *builder = scan_session_get_owner(session);
    builder->scan.state = SCAN_READING_ROWS;
    on_readable(builder);
}

static void on_visibility_timer(void *argument)
{
    struct bloom_builder *builder = argument;
    const struct resolved_prefix *resolved_prefix = find_scanned_prefix(builder);
    /* If the connection is lost, the session reports it later. */
    if (!resolved_prefix || !libpq_connection_is_idle(builder->connection))
        return;
    const struct database_state *state = invalidation_get_state(builder->invalidation);
    if (state->invalidation_table->visible_lsn >= builder->scan.allocated_at_lsn)
        send_next_batch(builder, resolved_prefix);
    else
        timer_set(builder->visibility_timer, VISIBILITY_POLL_INTERVAL);
}

static void handle_initial_relations(void *session, const PGresult *result)
{
    struct bloom_builder *builder = scan_session_get_owner(session);
    const struct resolved_prefix *resolved_prefix = find_scanned_prefix(builder);
    if (!resolved_prefix)
        return;
    struct scan_relations *relations = &builder->scan.relations;
    *relations = scan_relations_read(result);
    if (PQntuples(result) == 0) {
        restart_scan(builder, "overlapped DDL on its table");
    } else if (relations->unreadable_name) {
        char *reason =
            memory_format("Seawall's login may not read the key columns of %s; run seawall setup",
                          relations->unreadable_name);
        fail_scan(builder, reason);
        free(reason);
    } else {
        start_pass(builder, resolved_prefix, relations->estimated_row_count);
    }
}

static void on_session_ready(void *owner)
{
    struct bloom_builder *builder = owner;
    const struct resolved_prefix *resolved_prefix = find_scanned_prefix(builder);
    if (resolved_prefix)
        scan_relations_query(builder->connection, resolved_prefix, handle_initial_relations);
}

void bloom_builder_on_tick(struct bloom_builder *builder)
{
    if (invalidation_get_state(builder->invalidation) &&
        (builder->scan.state == SCAN_IDLE || !find_scanned_prefix(builder)))
        start_next_scan(builder);
}

struct bloom_builder *bloom_builder_new(struct invalidation *invalidation,
                                        const struct visible_lsn_tracker *tracker)
{
    static const struct scan_session_callbacks callbacks = {
        .on_ready = on_session_ready,
        .on_readable = on_readable,
        .on_yielded = on_yielded,
        .on_failed = fail_scan,
    };
    struct bloom_builder *builder = memory_new(sizeof *builder);
    builder->invalidation = invalidation;
    builder->tracker = tracker;
    builder->session = scan_session_new(invalidation->loop, &callbacks, builder);
    builder->connection = scan_session_get_connection(builder->session);
    builder->visibility_timer = timer_new(invalidation->loop, on_visibility_timer, builder);
    return builder;
}
