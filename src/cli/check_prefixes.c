#include "cli/check_prefixes.h"

#include "base/memory.h"
#include "catalog/catalog_load.h"

static void check_table(struct report *report, const struct prefix *prefix,
                        const struct table *table)
{
    if (table->uncacheable_reason)
        report_add(report, REPORT_FAILURE,
                   "Take it out of the configuration; its reads are relayed anyway.",
                   "[prefix %s]: %s cannot be cached: %s", prefix->name, table->name,
                   table->uncacheable_reason);
    else if (table->unpublished_reason && prefix->consistency != CONSISTENCY_UNTIL_EXPIRY)
        report_add(report, REPORT_FAILURE, nullptr, "[prefix %s]: changes to %s do not arrive: %s",
                   prefix->name, table->name, table->unpublished_reason);
}

static void check_column(struct report *report, const struct resolved_prefix *resolved_prefix,
                         const char *option, const char *name)
{
    if (!table_find_column(resolved_prefix->table, name))
        report_add(report, REPORT_FAILURE, "Correct the name, or take it out.",
                   "[prefix %s]: %s names %s, which is no column of %s",
                   resolved_prefix->prefix->name, option, name, resolved_prefix->table->name);
}

static void check_key_range(struct report *report, const struct resolved_prefix *resolved_prefix)
{
    for (size_t i = 0; i < resolved_prefix->key_column_count; i++) {
        enum key_type type = resolved_prefix->key_columns[i]->key_type;
        if (type == KEY_INT2 || type == KEY_INT4 || type == KEY_INT8)
            return;
    }
    report_add(report, REPORT_NOTE, "key_pattern and key_max_length apply to any key.",
               "[prefix %s]: key_range has no effect, as no key column is an integer",
               resolved_prefix->prefix->name);
}

/* Without USAGE, a qualified name is refused, and a schema in the search path is skipped. */
static bool is_caused_by_privileges(PGconn *connection, const PGresult *failure,
                                    const struct table *table)
{
    const char *sqlstate = PQresultErrorField(failure, PG_DIAG_SQLSTATE);
    PGresult *result =
        PQexecParams(connection, "SELECT WHERE NOT pg_catalog.has_schema_privilege($1, 'USAGE')", 1,
                     nullptr, (const char *const[]){table->schema}, nullptr, nullptr, 0);
    bool lacks_usage = PQntuples(result) == 1;
    PQclear(result);
    return lacks_usage || (sqlstate && strcmp(sqlstate, "42501") == 0);
}

/* The query is prepared and described, never run. */
static void check_warm_query(struct report *report, const struct resolved_prefix *resolved_prefix,
                             PGconn *connection)
{
    static const char fix[] = "It must be one SELECT of the key's columns, in their order.";
    const struct prefix *prefix = resolved_prefix->prefix;
    struct buffer search_path_sql = {};
    table_add_search_path(&search_path_sql, resolved_prefix->table);
    PQclear(PQexec(connection, buffer_string(&search_path_sql)));
    buffer_free(&search_path_sql);
    PGresult *result = PQprepare(connection, "", prefix->warm_query, 0, nullptr);
    if (PQresultStatus(result) == PGRES_COMMAND_OK) {
        PQclear(result);
        result = PQdescribePrepared(connection, "");
    }
    const char *error = PQresultErrorField(result, PG_DIAG_MESSAGE_PRIMARY);
    if (error && is_caused_by_privileges(connection, result, resolved_prefix->table))
        report_add(
            report, REPORT_NOTE, nullptr,
            "[prefix %s]: warm_query is not checked, because Seawall's login may not use its schema",
            prefix->name);
    else if (error)
        report_add(report, REPORT_FAILURE, fix, "[prefix %s]: warm_query: %s", prefix->name, error);
    else if ((size_t)PQnfields(result) != prefix->key.count)
        report_add(report, REPORT_FAILURE, fix,
                   "[prefix %s]: warm_query returns %d columns, and the key has %zu", prefix->name,
                   PQnfields(result), prefix->key.count);
    PQclear(result);
}

static void check_resolved_prefix(struct report *report,
                                  const struct resolved_prefix *resolved_prefix, PGconn *connection)
{
    const struct prefix *prefix = resolved_prefix->prefix;
    unsigned previous_failure_count = report->failure_count;
    if (resolved_prefix->uncacheable_reason) {
        report_add(report, REPORT_FAILURE, nullptr, "[prefix %s]: %s", prefix->name,
                   resolved_prefix->uncacheable_reason);
        return;
    }
    check_table(report, prefix, resolved_prefix->table);
    for (size_t i = 0; i < resolved_prefix->join_count; i++)
        check_table(report, prefix, resolved_prefix->joins[i]);
    for (size_t i = 0; i < prefix->columns.count; i++)
        check_column(report, resolved_prefix, "columns", prefix->columns.items[i]);
    if (prefix->key_range.is_set)
        check_key_range(report, resolved_prefix);
    if (prefix->warm_query)
        check_warm_query(report, resolved_prefix, connection);
    if (report->failure_count == previous_failure_count)
        report_add(report, REPORT_OK, nullptr, "[prefix %s] caches reads of %s.%s", prefix->name,
                   resolved_prefix->table->schema, resolved_prefix->table->name);
}

static struct catalog *read_catalog(struct config *config, PGconn *connection)
{
    char *query_parameter = catalog_build_query_parameter(config);
    PQclear(
        PQexec(connection, "BEGIN; SET LOCAL search_path = pg_catalog; " CATALOG_QUERY_SETTINGS));
    PGresult *result = PQexecParams(connection, catalog_query_sql, 1, nullptr,
                                    (const char *const[]){query_parameter}, nullptr, nullptr, 0);
    struct catalog *catalog = nullptr;
    if (PQntuples(result) == 1) {
        catalog = catalog_new(config, "", PQgetvalue(result, 0, 0));
        PQclear(PQexec(connection, "ROLLBACK"));
    }
    PQclear(result);
    free(query_parameter);
    return catalog;
}

void check_prefixes(struct report *report, struct config *config, PGconn *connection)
{
    struct catalog *catalog = read_catalog(config, connection);
    if (!catalog)
        report_add(report, REPORT_FAILURE, nullptr, "cannot read the catalog: %s",
                   PQerrorMessage(connection));
    for (size_t i = 0; catalog && i < catalog->resolved_prefix_count; i++)
        check_resolved_prefix(report, &catalog->resolved_prefixes[i], connection);
    catalog_release(catalog);
}
