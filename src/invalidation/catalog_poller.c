#include "invalidation/catalog_poller.h"

#include "base/clock.h"
#include "base/memory.h"
#include "catalog/catalog_load.h"
#include "invalidation/catalog_log.h"
#include "invalidation/retry_policy.h"
#include "postgres/libpq_connection.h"
#include "postgres/primary_address.h"

#include <stdatomic.h>
#include <string.h>

static constexpr int64_t RECONNECT_INTERVAL = 5 * SECOND;

#define SQL_SNAPSHOT_TEXT                                                                          \
    "concat(pg_current_snapshot(), '/', extract(epoch FROM pg_conf_load_time()))"

enum {
    QUERY_SNAPSHOT_TEXT,
    QUERY_FINGERPRINT,
    QUERY_CATALOG,
    QUERY_COUNT,
};

/* Of QUERY_FINGERPRINT. */
static constexpr int COLUMN_SNAPSHOT_TEXT = FINGERPRINT_COLUMN_COUNT;

struct catalog_poller {
    struct invalidation *invalidation;
    struct change_stream *stream;
    struct config *config;

    const char *statements[QUERY_COUNT + 1];
    struct libpq_connection_options connection_options;
    struct libpq_connection *connection;
    atomic_bool is_connected;
    int64_t connected_at;
    struct event *retry_timer;
    struct retry_policy retry_policy;

    bool is_epoch_running;
    char *snapshot_text;
    bool has_snapshot_changed; /* at the last poll, so step 1 would probably be wasted */

    /* What the catalog was read from. Each version is from the same snapshot as its part. */
    char *database_version;   /* nullptr if the whole catalog must be read */
    uint64_t *table_versions; /* parallel to the catalog's configured_tables */
    char *digest;             /* of a result that had all of table_versions, or nullptr */

    struct config *queried_config;
    bool *selection;                 /* the tables being read; nullptr for all */
    struct catalog *pending_catalog; /* read, in a transaction that has not committed yet */
};

static void replace_text(char **text, const char *new_text)
{
    free(*text);
    *text = new_text ? memory_copy_string(new_text) : nullptr;
}

static const struct catalog *get_catalog(const struct catalog_poller *poller)
{
    return invalidation_get_catalog(poller->invalidation);
}

static void finish_epoch(struct catalog_poller *poller)
{
    poller->is_epoch_running = false;
    barriers_finish_epoch(&poller->invalidation->barriers, BARRIER_CATALOG);
}

static void install_catalog(void *owner, const PGresult *)
{
    struct catalog_poller *poller = owner;
    struct catalog *catalog = poller->pending_catalog;
    const struct database_state *state = invalidation_get_state(poller->invalidation);
    poller->pending_catalog = nullptr;
    retry_policy_reset(&poller->retry_policy);
    catalog_log_changes(state ? state->catalog : nullptr, catalog);
    change_stream_install_catalog(poller->stream, catalog);
    finish_epoch(poller);
}

static void handle_new_fingerprint(void *owner, const PGresult *result)
{
    struct catalog_poller *poller = owner;
    const struct catalog *catalog = poller->pending_catalog;
    replace_text(&poller->database_version,
                 PQgetvalue(result, 0, FINGERPRINT_COLUMN_DATABASE_VERSION));
    /* Tables that were not selected are known to be unchanged only as of the poll's snapshot. */
    if (!poller->selection) {
        replace_text(&poller->snapshot_text, PQgetvalue(result, 0, COLUMN_SNAPSHOT_TEXT));
        replace_text(&poller->digest, PQgetvalue(result, 0, FINGERPRINT_COLUMN_DIGEST));
        poller->table_versions = memory_resize(
            poller->table_versions, (catalog->configured_table_count + 1) * sizeof(uint64_t));
    }
    catalog_compute_table_versions(catalog, poller->selection, result, poller->table_versions);
    libpq_connection_send_query(poller->connection, "COMMIT", install_catalog);
}

static void query_new_fingerprint(struct catalog_poller *poller)
{
    char *values[CATALOG_PARAMETER_KNOWN_DIGEST + 2] = {[CATALOG_PARAMETER_KNOWN_DIGEST] =
                                                            memory_copy_string("")};
    catalog_build_fingerprint_parameters(poller->pending_catalog, poller->selection, values);
    libpq_connection_send_prepared(poller->connection, QUERY_FINGERPRINT,
                                   (const char *const *)values, handle_new_fingerprint);
    for (size_t i = 0; i < COUNT_OF(values); i++)
        free(values[i]);
}

static void handle_catalog(void *owner, const PGresult *result)
{
    struct catalog_poller *poller = owner;
    const char *json = PQgetvalue(result, 0, 0);
    poller->pending_catalog =
        poller->selection ? catalog_new_update(get_catalog(poller), poller->selection, json)
                          : catalog_new(poller->queried_config,
                                        libpq_connection_get_server_id(poller->connection), json);
    if (poller->pending_catalog)
        query_new_fingerprint(poller);
    else
        libpq_connection_fail(poller->connection, "its description of the catalog is no JSON");
}

static void query_catalog(void *owner, const PGresult *)
{
    struct catalog_poller *poller = owner;
    config_release(poller->queried_config);
    poller->queried_config = config_retain(poller->config);
    char *parameter = poller->selection
                          ? catalog_build_update_parameter(get_catalog(poller), poller->selection)
                          : catalog_build_query_parameter(poller->config);
    libpq_connection_send_prepared(poller->connection, QUERY_CATALOG,
                                   (const char *[]){parameter, nullptr}, handle_catalog);
    free(parameter);
}

/* Takes ownership of `selection`. The tables and their fingerprint are read in one snapshot. */
static void read_catalog(struct catalog_poller *poller, bool *selection)
{
    free(poller->selection);
    poller->selection = selection;
    libpq_connection_send_query(poller->connection, "BEGIN ISOLATION LEVEL REPEATABLE READ",
                                query_catalog);
}

/* Sets the element of `selection` for each table that has changed. Returns whether any has. */
static bool select_changed_tables(struct catalog_poller *poller, const PGresult *result,
                                  bool *selection)
{
    if (PQgetisnull(result, 0, FINGERPRINT_COLUMN_SHARED_VERSION))
        return false;
    const struct catalog *catalog = get_catalog(poller);
    uint64_t *versions = memory_new((catalog->configured_table_count + 1) * sizeof *versions);
    catalog_compute_table_versions(catalog, nullptr, result, versions);
    bool has_change = false;
    for (size_t i = 0; i < catalog->configured_table_count; i++) {
        selection[i] = versions[i] != poller->table_versions[i];
        has_change |= selection[i];
    }
    free(versions);
    replace_text(&poller->digest,
                 has_change ? nullptr : PQgetvalue(result, 0, FINGERPRINT_COLUMN_DIGEST));
    return has_change;
}

static void handle_fingerprint(void *owner, const PGresult *result)
{
    struct catalog_poller *poller = owner;
    const char *snapshot_text = PQgetvalue(result, 0, COLUMN_SNAPSHOT_TEXT);
    poller->has_snapshot_changed = strcmp(poller->snapshot_text, snapshot_text) != 0;
    replace_text(&poller->snapshot_text, snapshot_text);
    bool *selection = memory_new(get_catalog(poller)->configured_table_count + 1);
    if (select_changed_tables(poller, result, selection) ||
        strcmp(poller->database_version,
               PQgetvalue(result, 0, FINGERPRINT_COLUMN_DATABASE_VERSION)) != 0) {
        read_catalog(poller, selection);
        return;
    }
    free(selection);
    finish_epoch(poller);
}

static void query_fingerprint(struct catalog_poller *poller)
{
    const char *values[CATALOG_PARAMETER_KNOWN_DIGEST + 2] = {
        [CATALOG_PARAMETER_KNOWN_DIGEST] = poller->digest ? poller->digest : ""};
    catalog_get_fingerprint_parameters(get_catalog(poller), values);
    libpq_connection_send_prepared(poller->connection, QUERY_FINGERPRINT, values,
                                   handle_fingerprint);
}

static void handle_snapshot_text(void *owner, const PGresult *result)
{
    struct catalog_poller *poller = owner;
    if (strcmp(poller->snapshot_text, PQgetvalue(result, 0, 0)) == 0)
        finish_epoch(poller);
    else
        query_fingerprint(poller);
}

static void open_connection(void *owner)
{
    struct catalog_poller *poller = owner;
    libpq_connection_open(poller->connection, poller->config->postgres);
}

/* After a failover the host name may resolve to the new primary, while the old one stays up. */
static bool should_reconnect(const struct catalog_poller *poller)
{
    return poller->database_version &&
           (get_catalog(poller)->is_standby || change_stream_has_server_mismatch(poller->stream)) &&
           clock_now() - poller->connected_at > RECONNECT_INTERVAL;
}

/* Without a connection the epoch keeps running, and on_opened calls this again. */
static void poll_catalog(void *owner)
{
    struct catalog_poller *poller = owner;
    poller->is_epoch_running = true;
    if (!libpq_connection_is_idle(poller->connection))
        return;
    if (should_reconnect(poller)) {
        libpq_connection_close(poller->connection);
        open_connection(poller);
    } else if (!poller->database_version || get_catalog(poller)->config != poller->config) {
        read_catalog(poller, nullptr);
    } else if (poller->has_snapshot_changed || get_catalog(poller)->is_standby) {
        /* A standby's snapshot does not list running transactions, so step 1 is invalid there. */
        query_fingerprint(poller);
    } else {
        libpq_connection_send_prepared(poller->connection, QUERY_SNAPSHOT_TEXT, nullptr,
                                       handle_snapshot_text);
    }
}

static void on_opened(void *owner)
{
    struct catalog_poller *poller = owner;
    poller->is_connected = true;
    poller->connected_at = clock_now();
    if (poller->database_version &&
        (change_stream_has_server_mismatch(poller->stream) ||
         !libpq_connection_has_server_id(poller->connection, get_catalog(poller)->server_id)))
        replace_text(&poller->database_version, nullptr);
    primary_tracker_record(&poller->invalidation->primary,
                           libpq_connection_get_handle(poller->connection));
    if (poller->is_epoch_running)
        poll_catalog(poller);
    else
        barriers_run_epoch(&poller->invalidation->barriers, BARRIER_CATALOG);
}

static void on_lost(void *owner, const char *reason)
{
    struct catalog_poller *poller = owner;
    poller->is_connected = false;
    primary_tracker_record(&poller->invalidation->primary, nullptr);
    replace_text(&poller->database_version, nullptr);
    catalog_release(poller->pending_catalog);
    poller->pending_catalog = nullptr;
    barriers_require(&poller->invalidation->barriers, BARRIER_CATALOG);
    int64_t delay = retry_policy_record_failure(
        &poller->retry_policy, "cannot read PostgreSQL's catalog, so reads are relayed", reason);
    timer_set(poller->retry_timer, delay);
}

struct catalog_poller *catalog_poller_new(struct invalidation *invalidation,
                                          struct change_stream *stream)
{
    struct catalog_poller *poller = memory_new(sizeof *poller);
    poller->invalidation = invalidation;
    poller->stream = stream;
    poller->statements[QUERY_SNAPSHOT_TEXT] = "SELECT " SQL_SNAPSHOT_TEXT;
    poller->statements[QUERY_FINGERPRINT] = memory_format(
        "SELECT *, %s FROM (%s) fingerprint", SQL_SNAPSHOT_TEXT, catalog_fingerprint_sql);
    poller->statements[QUERY_CATALOG] = catalog_query_sql;
    poller->connection_options = (struct libpq_connection_options){
        .name = "seawall catalog",
        .settings = CATALOG_QUERY_SETTINGS "; SET plan_cache_mode = force_generic_plan",
        .statements = poller->statements,
        .opened = on_opened,
        .lost = on_lost,
    };
    poller->connection =
        libpq_connection_new(invalidation->loop, &poller->connection_options, poller);
    poller->retry_timer = timer_new(invalidation->loop, open_connection, poller);
    retry_policy_init(&poller->retry_policy);
    barriers_set_runner(&invalidation->barriers, BARRIER_CATALOG, poll_catalog, poller);
    return poller;
}

void catalog_poller_start(struct catalog_poller *poller, struct config *config)
{
    poller->config = config;
    open_connection(poller);
}

void catalog_poller_reconfigure(struct catalog_poller *poller, struct config *config)
{
    config_release(poller->config);
    poller->config = config;
    barriers_require(&poller->invalidation->barriers, BARRIER_CATALOG);
}

bool catalog_poller_is_connected(const struct catalog_poller *poller)
{
    return poller->is_connected;
}
