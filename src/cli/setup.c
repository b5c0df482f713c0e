/* Each command generates one SQL script, which is identical whether it is printed or applied. */
#include "cli/setup.h"

#include "base/memory.h"
#include "cli/blocking_connection.h"
#include "cli/exit_status.h"
#include "cli/prerequisites.h"
#include "config/conninfo.h"

#include <stdlib.h>

struct script {
    const char *name;
    void (*add_block)(struct buffer *sql);
};

static const char declarations_sql[] =
#include "cli/declarations.sql.inc"
    ;
static const char inspect_sql[] =
#include "cli/check_database.sql.inc"
    "\n"
#include "cli/schema/inspect.sql.inc"
    ;
static const char setup_sql[] =
#include "cli/setup.sql.inc"
    "\n"
#include "cli/schema/create.sql.inc"
    ;
static const char install_sql[] =
#include "cli/schema/install.sql.inc"
    "\n"
#include "cli/schema/create_event_triggers.sql.inc"
    ;
static const char teardown_sql[] =
#include "cli/teardown.sql.inc"
    "\n"
#include "cli/schema/drop.sql.inc"
    ;
static const char store_configurations_sql[] =
#include "cli/schema/store_configurations.sql.inc"
    ;
static const char epilogue_sql[] =
#include "cli/schema/set_privileges.sql.inc"
    "\n"
#include "cli/epilogue.sql.inc"
    ;

/* The CREATE FUNCTION statements that schema/install.sql runs. */
static const char *const function_definitions[] = {
#include "cli/schema/read_verifiers.sql.inc"
    ,
#include "cli/schema/read_cache_secret.sql.inc"
    ,
#include "cli/schema/list_descendants.sql.inc"
    ,
#include "cli/schema/list_ancestors.sql.inc"
    ,
#include "cli/schema/is_publishable.sql.inc"
    ,
#include "cli/schema/is_published.sql.inc"
    ,
#include "cli/schema/list_lock_holders.sql.inc"
    ,
#include "cli/schema/execute_ddl.sql.inc"
    ,
#include "cli/schema/try_ddl.sql.inc"
    ,
#include "cli/schema/unpublish_table.sql.inc"
    ,
#include "cli/schema/remove_unsafe_tables.sql.inc"
    ,
#include "cli/schema/publish_table.sql.inc"
    ,
#include "cli/schema/grant_key_columns.sql.inc"
    ,
#include "cli/schema/add_covered_tables.sql.inc"
    ,
#include "cli/schema/find_dropped_relations.sql.inc"
    ,
#include "cli/schema/find_changed_relations.sql.inc"
    ,
#include "cli/schema/handle_ddl_event.sql.inc"
};

static void add_function_definitions(struct buffer *sql)
{
    buffer_format(
        sql,
        "    function_definitions text[] := ARRAY[$definition$"
        "CREATE OR REPLACE FUNCTION seawall.get_replica_identity(relation_oid oid)\n"
        "RETURNS TABLE (identity_columns int2[], generated_columns int2[], is_unsafe boolean)\n"
        "LANGUAGE sql STABLE ROWS 1 AS $body$\n%s$body$\n$definition$",
        replica_identity_sql);
    for (size_t i = 0; i < COUNT_OF(function_definitions); i++)
        buffer_format(sql, ",\n$definition$%s$definition$", function_definitions[i]);
    buffer_add_text(sql, "];\n");
}

static void add_setup_block(struct buffer *sql)
{
    buffer_format(sql, "DECLARE\n%s", declarations_sql);
    add_function_definitions(sql);
    buffer_format(sql, "BEGIN\n%s\n", inspect_sql);
    buffer_add_text(
        sql, "    SELECT coalesce(jsonb_agg(prerequisite), '[]') INTO prerequisites FROM (\n");
    prerequisites_add_query(sql);
    buffer_format(sql, "    ) prerequisite;\n\n%s\n%s\n%s\n%sEND\n", setup_sql,
                  store_configurations_sql, install_sql, epilogue_sql);
}

static void add_teardown_block(struct buffer *sql)
{
    buffer_format(sql, "DECLARE\n%sBEGIN\n%s\n%s\n%s\n%sEND\n", declarations_sql, inspect_sql,
                  teardown_sql, store_configurations_sql, epilogue_sql);
}

/* Discards warnings, which the script's own notices and errors duplicate. */
static void print_notice(void *, const PGresult *notice)
{
    const char *severity = PQresultErrorField(notice, PG_DIAG_SEVERITY_NONLOCALIZED);
    if (severity && strcmp(severity, "NOTICE") == 0)
        puts(PQresultErrorField(notice, PG_DIAG_MESSAGE_PRIMARY));
}

static int apply_script(const char *sql, const char *admin_conninfo, const char *database)
{
    PQconninfoOption *options = blocking_connection_parse_argument(admin_conninfo);
    if (!options)
        return EXIT_BAD_INPUT;
    PGconn *connection = blocking_connection_open(options, database);
    PQconninfoFree(options);
    if (!connection)
        return EXIT_FAILURE;
    PQsetNoticeReceiver(connection, print_notice, nullptr);
    PGresult *result = blocking_connection_execute(connection, sql);
    int status = result ? EXIT_SUCCESS : EXIT_FAILURE;
    PQclear(result);
    PQfinish(connection);
    return status;
}

static int print_or_apply(const struct script *script, const struct config *config,
                          const char *login, const char *database, const char *admin_conninfo)
{
    struct buffer sql = {};
    buffer_format(&sql,
                  "-- seawall %s. Run it as an admin, with psql -v ON_ERROR_STOP=1.\n"
                  "-- It changes everything or nothing, and is safe to run again.\n",
                  script->name);
    prerequisites_add_prologue(&sql, config, login, database);
    buffer_add_text(&sql, "DO $seawall$\n");
    script->add_block(&sql);
    buffer_add_text(&sql, "$seawall$;\nCOMMIT;\n");
    int status = EXIT_SUCCESS;
    if (admin_conninfo)
        status = apply_script(buffer_string(&sql), admin_conninfo, database);
    else
        fputs(buffer_string(&sql), stdout);
    buffer_free(&sql);
    return status;
}

static int run_script(const struct script *script, const struct config *config,
                      const char *admin_conninfo)
{
    PQconninfoOption *login_options = PQconninfoParse(config->postgres, nullptr);
    const char *login = conninfo_get(login_options, "user");
    const char *database = conninfo_get(login_options, "dbname");
    if (!database && !conninfo_get(login_options, "service"))
        database = login;
    int status = EXIT_BAD_INPUT;
    if (login && database)
        status = print_or_apply(script, config, login, database, admin_conninfo);
    else
        fprintf(stderr,
                "seawall: %s needs user= and dbname= in the configuration's postgres line\n",
                script->name);
    PQconninfoFree(login_options);
    return status;
}

int run_setup_command(const struct config *config, const char *admin_conninfo)
{
    return run_script(&(struct script){"setup", add_setup_block}, config, admin_conninfo);
}

int run_teardown_command(const struct config *config, const char *admin_conninfo)
{
    return run_script(&(struct script){"teardown", add_teardown_block}, config, admin_conninfo);
}
