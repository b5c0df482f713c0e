#include "cli/check_credentials.h"

#include "postgres/passfile.h"

#include <stdlib.h>
#include <string.h>

/* Returns a change token, and whether read_verifiers and read_cache_secret may be called. */
static const char probe_sql[] =
#include "invalidation/credential_probe.sql.inc"
    ;

struct credential_check {
    struct report *report;
    const struct config *config;
    PGconn *connection;
    const char *passfile_path;
    struct passfile *passfile;
    bool can_read_verifiers;
};

static bool is_true(const PGresult *result, int column)
{
    return PQntuples(result) == 1 && *PQgetvalue(result, 0, column) == 't';
}

/* `role` is the parameter $1, or nullptr if `sql` has none. */
static bool query_boolean(PGconn *connection, const char *sql, const char *role)
{
    PGresult *result =
        PQexecParams(connection, sql, role ? 1 : 0, nullptr, &role, nullptr, nullptr, 0);
    bool value = is_true(result, 0);
    PQclear(result);
    return value;
}

static void report_missing_entry(const struct credential_check *check, enum report_status status,
                                 const char *role, const char *consequence)
{
    /* A role that needs no password can work without an entry. */
    if (check->config->allow_trust)
        status = REPORT_NOTE;
    struct buffer fix = {};
    buffer_format(&fix, "Add this line to %s (mode 0600): ",
                  check->passfile_path ? check->passfile_path : "the passfile of postgres =");
    passfile_format_line(&fix, role);
    report_add(check->report, status, buffer_string(&fix), "role %s has no passfile entry, %s",
               role, consequence);
    buffer_free(&fix);
}

static void check_role(const struct credential_check *check, const char *role)
{
    static const char can_log_in_sql[] = "SELECT rolcanlogin FROM pg_roles WHERE rolname = $1";
    /* An md5 verifier suffices to log in. A SCRAM verifier also needs one login by a client. */
    static const char verifier_sql[] =
        "SELECT verifier <> '' FROM seawall.read_verifiers() WHERE role_name = $1";
    static const char md5_sql[] =
        "SELECT verifier LIKE 'md5%' FROM seawall.read_verifiers() WHERE role_name = $1";
    const struct config *config = check->config;
    if (passfile_find_password(check->passfile, role) ||
        !query_boolean(check->connection, can_log_in_sql, role))
        return;
    if (!check->can_read_verifiers || !query_boolean(check->connection, verifier_sql, role))
        report_missing_entry(
            check, REPORT_FAILURE, role,
            "and seawall setup has provided no verifier, so its reads are relayed");
    else if (query_boolean(check->connection, md5_sql, role))
        return;
    else if (config->resp.role && strcmp(config->resp.role, role) == 0)
        report_missing_entry(check, REPORT_FAILURE, role,
                             "so [resp] cannot load until an SQL client has logged in as it");
    else if (config->state_file)
        report_missing_entry(check, REPORT_NOTE, role,
                             "so warm-up after a restart waits for its first login");
}

static void check_cache_secret(const struct credential_check *check, bool can_read_secret)
{
    if (!can_read_secret ||
        !query_boolean(check->connection, "SELECT seawall.read_cache_secret() IS NOT NULL",
                       nullptr))
        report_add(check->report, REPORT_FAILURE,
                   "Run seawall setup as a superuser, or as an admin with CREATEROLE.",
                   "the database has no secret to encrypt entries with, so Redis is not used");
}

void check_credentials(struct report *report, const struct config *config, PGconn *connection)
{
    char *error = nullptr;
    struct server_options *options = server_options_new(config->postgres, &error);
    free(error);
    /* check_login_settings has reported that error. */
    if (!options)
        return;

    PQclear(PQexec(connection, "SET search_path = pg_catalog, pg_temp"));
    PGresult *probe = PQexec(connection, probe_sql);
    struct credential_check check = {
        .report = report,
        .config = config,
        .connection = connection,
        .passfile_path = options->passfile,
        .passfile = passfile_read(options),
        .can_read_verifiers = is_true(probe, 1),
    };
    if (passfile_get_error(check.passfile))
        report_add(report, REPORT_NOTE, nullptr, "the passfile is ignored: %s",
                   passfile_get_error(check.passfile));
    for (size_t i = 0; i < config->roles.count; i++)
        check_role(&check, config->roles.items[i]);
    if (config->redis)
        check_cache_secret(&check, is_true(probe, 2));
    PQclear(probe);
    passfile_free(check.passfile);
    server_options_free(options);
}
