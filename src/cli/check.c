#include "cli/check.h"

#include "base/memory.h"
#include "cli/blocking_connection.h"
#include "cli/check_credentials.h"
#include "cli/check_prefixes.h"
#include "cli/check_redis.h"
#include "cli/check_transactions.h"
#include "cli/prerequisites.h"
#include "frontend/login_settings.h"

static const char check_server_sql[] =
#include "cli/check_server.sql.inc"
    ;

static void check_login_settings(struct report *report, struct config *config)
{
    char *error = nullptr;
    struct login_settings *settings = login_settings_new(config, &error);
    if (!settings)
        report_add(report, REPORT_FAILURE,
                   "A node will not start with this. Certificates and keys must be PEM files that "
                   "Seawall's user may read.",
                   "%s", error);
    else if (config->tls_certificate)
        report_add(report, REPORT_OK, nullptr, "the TLS certificate and its key match");
    login_settings_release(settings);
    free(error);
}

/* A pooler's BackendKeyData has a synthetic process id, which differs from pg_backend_pid(). */
static bool check_no_pooler(struct report *report, PGconn *connection)
{
    PGresult *result = PQexec(connection, "SELECT pg_catalog.pg_backend_pid()");
    bool is_direct = PQntuples(result) == 1 &&
                     strtol(PQgetvalue(result, 0, 0), nullptr, 10) == PQbackendPID(connection);
    PQclear(result);
    if (!is_direct)
        report_add(report, REPORT_FAILURE,
                   "Point postgres = at PostgreSQL itself, and put the pooler in front of Seawall.",
                   "a pooler stands between Seawall and PostgreSQL, so nothing will be cached");
    return is_direct;
}

static void report_prerequisite(struct report *report, const char *severity, const char *message,
                                const char *fix)
{
    char *full_fix = strcmp(severity, "fixable") == 0
                         ? memory_format("Run seawall setup, or as an admin: %s;", fix)
                         : memory_copy_string(fix);
    report_add(report, strcmp(severity, "info") == 0 ? REPORT_NOTE : REPORT_FAILURE, full_fix, "%s",
               message);
    free(full_fix);
}

static void check_catalog(struct report *report, const struct config *config, PGconn *connection)
{
    struct buffer sql = {};
    prerequisites_add_prologue(&sql, config, PQuser(connection), PQdb(connection));
    buffer_add_text(&sql, "SELECT severity, message, fix FROM (");
    prerequisites_add_query(&sql);
    buffer_format(&sql, "UNION ALL (%s)) prerequisite ORDER BY step, message", check_server_sql);
    PGresult *result = PQexec(connection, buffer_string(&sql));
    if (PQresultStatus(result) != PGRES_TUPLES_OK)
        report_add(report, REPORT_FAILURE, nullptr, "cannot read the catalog: %s",
                   PQerrorMessage(connection));
    for (int row = 0; row < PQntuples(result); row++)
        report_prerequisite(report, PQgetvalue(result, row, 0), PQgetvalue(result, row, 1),
                            PQgetvalue(result, row, 2));
    PQclear(result);
    PQclear(PQexec(connection, "ROLLBACK"));
    buffer_free(&sql);
}

static bool needs_change_stream(const struct config *config)
{
    for (size_t i = 0; i < config->prefix_count; i++) {
        if (config->prefixes[i].consistency != CONSISTENCY_UNTIL_EXPIRY)
            return true;
    }
    return false;
}

static void check_replication(struct report *report, const PQconninfoOption *options)
{
    PGconn *connection = blocking_connection_try_open(options, nullptr, true);
    if (PQstatus(connection) == CONNECTION_OK)
        report_add(report, REPORT_OK, nullptr, "row changes can be followed");
    else
        report_add(report, REPORT_FAILURE, "Each node needs one, beside its ordinary connections.",
                   "cannot open a replication connection: %s", PQerrorMessage(connection));
    PQfinish(connection);
}

/* Stops if a prerequisite is unmet, because the later checks would fail for the same reason. */
static void check_database(struct report *report, struct config *config,
                           const PQconninfoOption *options, PGconn *connection)
{
    report_add(report, REPORT_OK, nullptr, "logged in to %s on %s:%s as %s", PQdb(connection),
               PQhost(connection), PQport(connection), PQuser(connection));
    unsigned previous_failure_count = report->failure_count;
    if (check_no_pooler(report, connection))
        check_catalog(report, config, connection);
    if (report->failure_count > previous_failure_count)
        return;
    if (needs_change_stream(config))
        check_replication(report, options);
    check_credentials(report, config, connection);
    check_prefixes(report, config, connection);
    if (needs_change_stream(config))
        check_open_transactions(report, connection);
}

static void check_postgres(struct report *report, struct config *config)
{
    PQconninfoOption *options = PQconninfoParse(config->postgres, nullptr);
    PGconn *connection = blocking_connection_try_open(options, nullptr, false);
    if (PQstatus(connection) == CONNECTION_OK)
        check_database(report, config, options, connection);
    else
        report_add(report, REPORT_FAILURE,
                   "Check the address in postgres = and pg_hba.conf. seawall setup creates the "
                   "login; its password goes in that line or in its passfile (mode 0600).",
                   "cannot log in to PostgreSQL: %s", PQerrorMessage(connection));
    PQfinish(connection);
    PQconninfoFree(options);
}

int run_check_command(struct config *config)
{
    struct report report = {};
    check_login_settings(&report, config);
    check_postgres(&report, config);
    if (config->redis)
        check_redis(&report, config);
    if (report.failure_count > 0)
        printf("%u to fix; then check again\n", report.failure_count);
    else
        puts("all is in place");
    return report.failure_count > 0 ? EXIT_FAILURE : EXIT_SUCCESS;
}
