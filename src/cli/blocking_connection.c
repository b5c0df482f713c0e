#include "cli/blocking_connection.h"

#include "base/memory.h"
#include "config/conninfo.h"

#include <string.h>

constexpr size_t MAX_KEYWORDS = 128;

struct keywords {
    const char *names[MAX_KEYWORDS + 1];
    const char *values[MAX_KEYWORDS + 1];
    size_t count;
};

PQconninfoOption *blocking_connection_parse_argument(const char *text)
{
    char *error = nullptr;
    bool is_name = *text && !strpbrk(text, "=:'\\");
    char *conninfo = is_name ? memory_format("dbname='%s'", text) : memory_copy_string(text);
    PQconninfoOption *options = conninfo_parse(conninfo, &error);
    if (!options)
        fprintf(stderr, "seawall: %s\n", error);
    free(error);
    free(conninfo);
    return options;
}

/* If a keyword is repeated, libpq uses the last value. */
static void add_keyword(struct keywords *keywords, const char *name, const char *value)
{
    if (value && keywords->count < MAX_KEYWORDS) {
        keywords->names[keywords->count] = name;
        keywords->values[keywords->count++] = value;
    }
}

PGconn *blocking_connection_try_open(const PQconninfoOption *options, const char *dbname,
                                     bool replication)
{
    struct keywords keywords = {};
    add_keyword(&keywords, "connect_timeout", "10");
    add_keyword(&keywords, "fallback_application_name", "seawall");
    add_keyword(&keywords, "dbname", dbname);
    for (; options->keyword; options++)
        add_keyword(&keywords, options->keyword, options->val);
    add_keyword(&keywords, "client_encoding", "UTF8");
    add_keyword(&keywords, "replication", replication ? "database" : nullptr);
    return PQconnectdbParams(keywords.names, keywords.values, false);
}

PGconn *blocking_connection_open(const PQconninfoOption *options, const char *dbname)
{
    PGconn *connection = blocking_connection_try_open(options, dbname, false);
    if (PQstatus(connection) == CONNECTION_OK)
        return connection;
    fprintf(stderr, "seawall: %s", PQerrorMessage(connection));
    PQfinish(connection);
    return nullptr;
}

static void print_error(const PGconn *connection, const PGresult *result)
{
    const char *message = PQresultErrorField(result, PG_DIAG_MESSAGE_PRIMARY);
    const char *detail = PQresultErrorField(result, PG_DIAG_MESSAGE_DETAIL);
    const char *hint = PQresultErrorField(result, PG_DIAG_MESSAGE_HINT);
    if (message)
        fprintf(stderr, "seawall: %s\n", message);
    else
        fprintf(stderr, "seawall: %s", PQerrorMessage(connection));
    if (detail)
        fprintf(stderr, "%s\n", detail);
    if (hint)
        fprintf(stderr, "%s\n", hint);
}

PGresult *blocking_connection_execute(PGconn *connection, const char *sql)
{
    PGresult *result = PQexec(connection, sql);
    if (PQresultStatus(result) == PGRES_COMMAND_OK || PQresultStatus(result) == PGRES_TUPLES_OK)
        return result;
    print_error(connection, result);
    PQclear(result);
    return nullptr;
}
