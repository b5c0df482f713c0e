#include "invalidation/scan_session.h"

#include "base/clock.h"
#include "base/memory.h"
#include "invalidation/scan_sql.h"
#include "invalidation/scan_watchdog.h"

/* Other nodes wait for the advisory lock, and the watchdog's snapshot holds back vacuum. */
static constexpr int64_t MAX_REUSE_AGE = SECOND;
static constexpr int64_t WATCHDOG_RESULT_TIMEOUT = 2 * SECOND;
static constexpr char ADVISORY_LOCK_SQL[] =
    "SELECT pg_advisory_lock(hashtextextended('seawall filter scan', 0))";
static constexpr char SETTINGS_SQL[] =
    "SET default_transaction_read_only = on; SET lock_timeout = '1min';"
    /* The scan of a stalled node must not hold back vacuum without end. */
    "SET idle_in_transaction_session_timeout = '1min'; SET idle_session_timeout = '1min';"
    "SET tcp_user_timeout = '1min';"
    /* The list of relations is planned once, as index lookups, whatever the catalog statistics. */
    "SET plan_cache_mode = force_generic_plan; SET jit = off; SET enable_seqscan = off;"
    "SET enable_hashjoin = off; SET enable_mergejoin = off; SET enable_material = off";

struct scan_session {
    struct libpq_connection *connection;
    struct scan_watchdog *watchdog;
    struct event *watchdog_result_timer;
    const struct scan_session_callbacks *callbacks;
    void *owner;

    char *conninfo;
    char *server_id;
    int64_t ready_at;
    char *disconnect_reason; /* set until the watchdog reports whether it was the cause */
};

void scan_session_close(struct scan_session *session)
{
    libpq_connection_close(session->connection);
    scan_watchdog_stop(session->watchdog);
    event_del(session->watchdog_result_timer);
    free(session->conninfo);
    free(session->server_id);
    free(session->disconnect_reason);
    session->conninfo = session->server_id = session->disconnect_reason = nullptr;
}

static void fail_session(void *argument, const char *reason)
{
    struct scan_session *session = argument;
    char *first_reason =
        memory_copy_string(session->disconnect_reason ? session->disconnect_reason : reason);
    scan_session_close(session);
    session->callbacks->on_failed(session->owner, first_reason);
    free(first_reason);
}

static void on_watchdog_result_timeout(void *argument)
{
    const struct scan_session *session = argument;
    fail_session(argument, session->disconnect_reason);
}

static void on_lost(void *argument, const char *reason)
{
    struct scan_session *session = argument;
    if (!scan_watchdog_is_running(session->watchdog)) {
        fail_session(session, reason);
        return;
    }
    session->disconnect_reason = memory_copy_string(reason);
    timer_set(session->watchdog_result_timer, WATCHDOG_RESULT_TIMEOUT);
}

static void on_yielded(void *argument)
{
    struct scan_session *session = argument;
    scan_session_close(session);
    session->callbacks->on_yielded(session->owner);
}

static void on_readable(void *argument)
{
    const struct scan_session *session = argument;
    session->callbacks->on_readable(session->owner);
}

static void on_watchdog_started(void *argument)
{
    struct scan_session *session = argument;
    session->ready_at = clock_now();
    if (!session->disconnect_reason)
        session->callbacks->on_ready(session->owner);
}

static void on_advisory_lock(void *argument, const PGresult *)
{
    const struct scan_session *session = argument;
    scan_watchdog_start(session->watchdog, session->conninfo, session->connection);
}

static void on_opened(void *argument)
{
    const struct scan_session *session = argument;
    if (libpq_connection_has_server_id(session->connection, session->server_id))
        libpq_connection_send_query(session->connection, ADVISORY_LOCK_SQL, on_advisory_lock);
    else
        libpq_connection_fail(session->connection, "the database has moved to another server");
}

void scan_session_open(struct scan_session *session, const struct catalog *catalog)
{
    if (libpq_connection_is_idle(session->connection) &&
        libpq_connection_has_server_id(session->connection, catalog->server_id) &&
        clock_now() - session->ready_at < MAX_REUSE_AGE) {
        session->callbacks->on_ready(session->owner);
        return;
    }
    scan_session_close(session);
    session->conninfo = memory_copy_string(catalog->config->postgres);
    session->server_id = memory_copy_string(catalog->server_id);
    libpq_connection_open(session->connection, session->conninfo);
}

struct libpq_connection *scan_session_get_connection(const struct scan_session *session)
{
    return session->connection;
}

void *scan_session_get_owner(const struct scan_session *session)
{
    return session->owner;
}

struct scan_session *scan_session_new(struct event_loop *loop,
                                      const struct scan_session_callbacks *callbacks, void *owner)
{
    static const struct libpq_connection_options options = {
        .name = "seawall scan",
        .settings = SETTINGS_SQL,
        .statements = scan_sql_statements,
        .opened = on_opened,
        .readable = on_readable,
        .lost = on_lost,
    };
    static const struct scan_watchdog_callbacks watchdog_callbacks = {
        .on_started = on_watchdog_started,
        .on_yielded = on_yielded,
        .on_failed = fail_session,
    };
    struct scan_session *session = memory_new(sizeof *session);
    session->connection = libpq_connection_new(loop, &options, session);
    session->watchdog = scan_watchdog_new(loop, &watchdog_callbacks, session);
    session->watchdog_result_timer = timer_new(loop, on_watchdog_result_timeout, session);
    session->callbacks = callbacks;
    session->owner = owner;
    return session;
}
