#include "invalidation/credential_poller.h"

#include "base/clock.h"
#include "base/memory.h"
#include "invalidation/retry_policy.h"
#include "postgres/libpq_connection.h"
#include "postgres/server_clock.h"

#include <openssl/crypto.h>
#include <stdatomic.h>
#include <sys/param.h>
#include <sys/queue.h>

static constexpr int POLLS_PER_MAX_LAG = 4;
static constexpr int64_t MAX_POLL_INTERVAL = SECOND;
static constexpr int64_t REFRESH_TIMEOUT = SECOND;
static constexpr int64_t RECONNECT_INTERVAL = 5 * SECOND;

static const char probe_sql[] =
#include "invalidation/credential_probe.sql.inc"
    ;
static const char roles_sql[] =
#include "invalidation/credential_roles.sql.inc"
    ;

/* The statement index of the probe is 0. The roles query has one variant for each combination of
 * the flags, which is its index, and is prepared on first use. */
enum {
    QUERY_PROBE = 0,
    QUERY_ROLES = 1 << 0,
    WITH_VERIFIERS = 1 << 1,
    WITH_CACHE_SECRET = 1 << 2,
};

enum {
    PROBE_CHANGE_TOKEN,
    PROBE_HAS_VERIFIERS,
    PROBE_HAS_CACHE_SECRET,
    PROBE_SERVER_TIME,
};

enum {
    COLUMN_NAME,
    COLUMN_VERIFIER,
    COLUMN_CAN_CONNECT,
    COLUMN_IS_EXPIRED,
    COLUMN_SETTINGS_HASH,
    COLUMN_CONFIGURATION_HASH,
    COLUMN_CACHE_SECRET,
};

/* Its task travels to the poller's loop and back, and then frees it. */
struct credential_refresh {
    struct task task;
    STAILQ_ENTRY(credential_refresh) list_entry;
    struct credential_poller *poller;
    struct event_loop *loop;
    /* Accessed only on `loop`. */
    struct event *timeout_timer; /* nullptr once finished or cancelled */
    void (*on_done)(void *owner);
    void *owner;
};

STAILQ_HEAD(refresh_list, credential_refresh);

enum poller_state {
    POLLER_CONNECTING,
    POLLER_IDLE,
    POLLER_POLLING,
    POLLER_AWAITING_RETRY,
};

struct credential_poller {
    enum poller_state state;
    int64_t state_entered_at;
    struct invalidation *invalidation;
    struct credential_store *store;
    struct config *config;
    struct server_options *server_options; /* nullptr if `postgres` is invalid */
    atomic_bool has_started;
    struct server_clock server_clock;
    int64_t probe_sent_at; /* by the wall clock */

    struct libpq_connection *connection;
    int64_t connected_at;
    struct event *poll_timer;
    struct event *retry_timer;
    struct retry_policy retry_policy;
    unsigned prepared_queries; /* one bit for each statement index */
    unsigned roles_query;
    char *change_token; /* empty or nullptr if the roles must be read */

    struct refresh_list current_refreshes; /* finished by the poll in progress */
    struct refresh_list next_refreshes;
};

static void set_state(struct credential_poller *poller, enum poller_state state)
{
    poller->state = state;
    poller->state_entered_at = clock_now();
}

void credential_refresh_cancel(struct credential_refresh *refresh)
{
    if (!refresh)
        return;
    event_free(refresh->timeout_timer);
    refresh->timeout_timer = nullptr;
}

static void notify_refresh_owner(void *argument)
{
    struct credential_refresh *refresh = argument;
    credential_refresh_cancel(refresh);
    refresh->on_done(refresh->owner);
}

static void finish_refresh(struct task *task)
{
    struct credential_refresh *refresh = CONTAINER_OF(task, struct credential_refresh, task);
    if (refresh->timeout_timer)
        notify_refresh_owner(refresh);
    free(refresh);
}

static void return_refreshes(struct refresh_list *list)
{
    for (struct credential_refresh *refresh; (refresh = STAILQ_FIRST(list));) {
        STAILQ_REMOVE_HEAD(list, list_entry);
        event_loop_post(refresh->loop, &refresh->task, finish_refresh);
    }
}

static void start_poll(struct credential_poller *poller);

/* After a failover the catalog poller moves to the new primary, while the old one may stay up. */
static bool has_server_mismatch(const struct credential_poller *poller)
{
    const struct database_state *state = invalidation_get_state(poller->invalidation);
    return state && !libpq_connection_has_server_id(poller->connection, state->catalog->server_id);
}

static void finish_poll(struct credential_poller *poller)
{
    credential_store_set_poll_expiry(
        poller->store,
        has_server_mismatch(poller) ? 0 : poller->state_entered_at + poller->config->max_lag);
    retry_policy_reset(&poller->retry_policy);
    poller->has_started = true;
    set_state(poller, POLLER_IDLE);
    return_refreshes(&poller->current_refreshes);
    if (!STAILQ_EMPTY(&poller->next_refreshes))
        start_poll(poller);
}

static bool get_boolean(const PGresult *result, int row, int column)
{
    return *PQgetvalue(result, row, column) == 't';
}

static uint64_t get_hash(const PGresult *result, int row, int column)
{
    return strtoll(PQgetvalue(result, row, column), nullptr, 10);
}

static void apply_cache_secret(struct credential_store *store, const char *hex)
{
    unsigned char secret[CACHE_SECRET_SIZE];
    bool is_valid = strlen(hex) == 2 * sizeof secret &&
                    OPENSSL_hexstr2buf_ex(secret, sizeof secret, nullptr, hex, '\0');
    credential_store_set_cache_secret(store, is_valid ? secret : nullptr);
    explicit_bzero(secret, sizeof secret);
}

static void wipe_column(const PGresult *result, int column)
{
    for (int row = 0; row < PQntuples(result); row++)
        explicit_bzero(PQgetvalue(result, row, column), PQgetlength(result, row, column));
}

/* There is at least one row, for Seawall's own login or the bootstrap superuser. */
static void handle_roles(void *owner, const PGresult *result)
{
    struct credential_poller *poller = owner;
    struct polled_role *roles = memory_new(PQntuples(result) * sizeof *roles);
    for (int row = 0; row < PQntuples(result); row++)
        roles[row] = (struct polled_role){
            .name = PQgetvalue(result, row, COLUMN_NAME),
            .verifier = PQgetvalue(result, row, COLUMN_VERIFIER),
            .can_connect = get_boolean(result, row, COLUMN_CAN_CONNECT),
            .is_expired = get_boolean(result, row, COLUMN_IS_EXPIRED),
            .settings_hash = get_hash(result, row, COLUMN_SETTINGS_HASH),
        };
    struct credential_poll poll = {
        .roles = roles,
        .role_count = PQntuples(result),
        .configuration_hash = get_hash(result, 0, COLUMN_CONFIGURATION_HASH),
        .server_version = PQserverVersion(libpq_connection_get_handle(poller->connection)),
    };
    credential_store_apply_poll(poller->store, &poll);
    apply_cache_secret(poller->store, PQgetvalue(result, 0, COLUMN_CACHE_SECRET));
    wipe_column(result, COLUMN_VERIFIER);
    wipe_column(result, COLUMN_CACHE_SECRET);
    free(roles);
    finish_poll(poller);
}

static void query_roles(void *owner, const PGresult *)
{
    struct credential_poller *poller = owner;
    poller->prepared_queries |= 1u << poller->roles_query;
    libpq_connection_send_prepared(poller->connection, poller->roles_query, nullptr, handle_roles);
}

static void prepare_roles_query(struct credential_poller *poller)
{
    unsigned query = poller->roles_query;
    char *sql = memory_format(
        "PREPARE \"%u\" AS WITH verifiers (role_name, verifier) AS MATERIALIZED (SELECT %s),"
        " cache_secret (secret) AS MATERIALIZED (SELECT %s),\n%s",
        query,
        query & WITH_VERIFIERS ? "* FROM seawall.read_verifiers()" : "NULL::name, NULL::text",
        query & WITH_CACHE_SECRET ? "seawall.read_cache_secret()" : "NULL::bytea", roles_sql);
    libpq_connection_send_query(poller->connection, sql, query_roles);
    free(sql);
}

static void handle_probe(void *owner, const PGresult *result)
{
    struct credential_poller *poller = owner;
    server_clock_record_sample(&poller->server_clock,
                               strtoll(PQgetvalue(result, 0, PROBE_SERVER_TIME), nullptr, 10),
                               poller->probe_sent_at, clock_read(CLOCK_REALTIME));
    const char *token = PQgetvalue(result, 0, PROBE_CHANGE_TOKEN);
    if (*token && poller->change_token && strcmp(token, poller->change_token) == 0) {
        finish_poll(poller);
        return;
    }
    free(poller->change_token);
    poller->change_token = memory_copy_string(token);
    poller->roles_query = QUERY_ROLES |
                          (get_boolean(result, 0, PROBE_HAS_VERIFIERS) ? WITH_VERIFIERS : 0) |
                          (get_boolean(result, 0, PROBE_HAS_CACHE_SECRET) ? WITH_CACHE_SECRET : 0);
    if (poller->prepared_queries & 1u << poller->roles_query)
        query_roles(poller, nullptr);
    else
        prepare_roles_query(poller);
}

static void start_poll(struct credential_poller *poller)
{
    set_state(poller, POLLER_POLLING);
    STAILQ_CONCAT(&poller->current_refreshes, &poller->next_refreshes);
    poller->probe_sent_at = clock_read(CLOCK_REALTIME);
    libpq_connection_send_prepared(poller->connection, QUERY_PROBE, nullptr, handle_probe);
}

static void queue_refresh(struct task *task)
{
    struct credential_refresh *refresh = CONTAINER_OF(task, struct credential_refresh, task);
    struct credential_poller *poller = refresh->poller;
    STAILQ_INSERT_TAIL(&poller->next_refreshes, refresh, list_entry);
    if (poller->state == POLLER_IDLE)
        start_poll(poller);
    else if (poller->state == POLLER_AWAITING_RETRY ||
             clock_now() - poller->state_entered_at > REFRESH_TIMEOUT)
        return_refreshes(&poller->next_refreshes);
}

struct credential_refresh *credential_refresh_start(struct credential_poller *poller,
                                                    struct event_loop *loop,
                                                    void (*on_done)(void *owner), void *owner)
{
    struct credential_refresh *refresh = memory_new(sizeof *refresh);
    *refresh = (struct credential_refresh){
        .poller = poller, .loop = loop, .on_done = on_done, .owner = owner};
    refresh->timeout_timer = timer_new(loop, notify_refresh_owner, refresh);
    timer_set(refresh->timeout_timer, REFRESH_TIMEOUT);
    event_loop_post(poller->invalidation->loop, &refresh->task, queue_refresh);
    return refresh;
}

static void read_passfile(struct credential_poller *poller)
{
    if (poller->server_options)
        credential_store_read_passfile(poller->store, poller->server_options);
}

static void open_connection(void *owner)
{
    struct credential_poller *poller = owner;
    set_state(poller, POLLER_CONNECTING);
    libpq_connection_close(poller->connection);
    libpq_connection_open(poller->connection, poller->config->postgres);
}

static void on_poll_timer(void *argument)
{
    struct credential_poller *poller = argument;
    read_passfile(poller);
    if (poller->state == POLLER_IDLE && has_server_mismatch(poller) &&
        clock_now() - poller->connected_at > RECONNECT_INTERVAL)
        open_connection(poller);
    else if (poller->state == POLLER_IDLE)
        start_poll(poller);
    timer_set(poller->poll_timer,
              MIN(poller->config->max_lag / POLLS_PER_MAX_LAG, MAX_POLL_INTERVAL));
}

static void on_opened(void *owner)
{
    struct credential_poller *poller = owner;
    poller->connected_at = clock_now();
    poller->prepared_queries = 0;
    free(poller->change_token);
    poller->change_token = nullptr;
    start_poll(poller);
}

static void on_lost(void *owner, const char *reason)
{
    struct credential_poller *poller = owner;
    set_state(poller, POLLER_AWAITING_RETRY);
    credential_store_set_poll_expiry(poller->store, 0);
    poller->has_started = true;
    return_refreshes(&poller->current_refreshes);
    return_refreshes(&poller->next_refreshes);
    timer_set(poller->retry_timer,
              retry_policy_record_failure(&poller->retry_policy,
                                          "cannot read PostgreSQL's roles, so logins are relayed",
                                          reason));
}

void credential_poller_reconfigure(struct credential_poller *poller, struct config *config)
{
    config_release(poller->config);
    poller->config = config_retain(config);
    /* The daemon has validated `postgres`, but a file that it names may have changed since. */
    char *error = nullptr;
    struct server_options *server_options = server_options_new(config->postgres, &error);
    free(error);
    if (server_options) {
        server_options_free(poller->server_options);
        poller->server_options = server_options;
    }
    on_poll_timer(poller);
}

struct credential_poller *credential_poller_start(struct invalidation *invalidation,
                                                  struct credential_store *store,
                                                  struct config *config)
{
    static const char *const statements[] = {[QUERY_PROBE] = probe_sql, nullptr};
    static const struct libpq_connection_options options = {
        .name = "seawall credentials",
        .settings = "SET jit = off",
        .statements = statements,
        .opened = on_opened,
        .lost = on_lost,
    };
    struct credential_poller *poller = memory_new(sizeof *poller);
    *poller = (struct credential_poller){.invalidation = invalidation, .store = store};
    struct event_loop *loop = invalidation->loop;
    poller->connection = libpq_connection_new(loop, &options, poller);
    poller->poll_timer = timer_new(loop, on_poll_timer, poller);
    poller->retry_timer = timer_new(loop, open_connection, poller);
    retry_policy_init(&poller->retry_policy);
    STAILQ_INIT(&poller->current_refreshes);
    STAILQ_INIT(&poller->next_refreshes);
    credential_poller_reconfigure(poller, config);
    open_connection(poller);
    return poller;
}

bool credential_poller_has_started(const struct credential_poller *poller)
{
    return poller->has_started;
}

int64_t credential_poller_get_clock_offset(const struct credential_poller *poller)
{
    return poller->server_clock.offset;
}
