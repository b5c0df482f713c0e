#include "cli/init.h"

#include "base/json.h"
#include "base/memory.h"
#include "cli/blocking_connection.h"
#include "cli/exit_status.h"
#include "cli/prerequisites.h"
#include "config/conninfo.h"
#include "config/names.h"
#include "config/prefix_name.h"
#include "config/text.h"

static const char tables_query[] =
#include "cli/init_tables.sql.inc"
    ;

/* The configuration syntax has no escape for a line break or another invisible character. */
static bool is_printable(const char *name)
{
    for (struct bytes remaining = bytes_from_string(name); remaining.size > 0;) {
        long character = text_next_character(&remaining);
        if (character != ' ' && text_is_invisible(character))
            return false;
    }
    return true;
}

static void add_names(struct buffer *text, const cJSON *names)
{
    const cJSON *name;
    cJSON_ArrayForEach (name, names) {
        buffer_add_text(text, name == names->child ? "" : ", ");
        names_write(text, name->valuestring);
        if (name == names->child && !name->next && strchr(name->valuestring, ','))
            buffer_add_byte(text, ',');
    }
}

static void print_login(PGconn *connection, const PQconninfoOption *options)
{
    static const char *const copied_keywords[] = {"sslmode", "sslrootcert"};
    struct buffer login = {};
    conninfo_add(&login, "host", PQhost(connection));
    conninfo_add(&login, "port", PQport(connection));
    conninfo_add(&login, "dbname", PQdb(connection));
    for (size_t i = 0; i < COUNT_OF(copied_keywords); i++) {
        if (conninfo_get(options, copied_keywords[i]))
            conninfo_add(&login, copied_keywords[i], conninfo_get(options, copied_keywords[i]));
    }
    printf("# Seawall's own login, which seawall setup creates.\n"
           "postgres = %s user=seawall passfile=/etc/seawall/pgpass\n",
           buffer_string(&login));
    buffer_free(&login);
}

static void print_roles(const cJSON *roles)
{
    struct buffer list = {};
    add_names(&list, roles);
    bool has_roles = buffer_size(&list) > 0 && is_printable(buffer_string(&list));
    puts("# The roles whose reads are cached. Keep those that your applications log in as.");
    if (!has_roles)
        puts("# None was found that reads these tables and is no superuser: create one.");
    printf("roles = %s\n", has_roles ? buffer_string(&list) : "app");
    buffer_free(&list);
}

static const char *allocate_prefix_name(struct names *used_names, const char *table)
{
    char *name = prefix_name_generate(table, used_names);
    return *ARRAY_PUSH(used_names->items, used_names->count) = name;
}

static void print_table(const cJSON *table, struct names *used_names)
{
    struct buffer name = {0}, key = {};
    bool is_public = json_equals_string(json_get(table, "schema"), "public");
    names_write_table(&name, is_public ? nullptr : json_get_string(table, "schema"),
                      json_get_string(table, "name"));
    add_names(&key, json_get(table, "key"));

    const char *uncacheable_reason = json_get_string(table, "uncacheable_reason");
    if (!is_printable(buffer_string(&name)) || !is_printable(buffer_string(&key)))
        puts("\n# A table is left out: its name or key has an invisible character.");
    else if (uncacheable_reason)
        printf("\n# %s is left out: %s.\n", buffer_string(&name), uncacheable_reason);
    else
        printf("\n[prefix %s]\ntable = %s\nkey = %s\n",
               allocate_prefix_name(used_names, json_get_string(table, "name")),
               buffer_string(&name), buffer_string(&key));
    buffer_free(&name);
    buffer_free(&key);
}

static void print_config(PGconn *connection, const PQconninfoOption *options, const cJSON *catalog)
{
    puts("# A start, made by seawall init. Delete the prefixes of tables that are seldom read,\n"
         "# then run seawall setup and seawall check. seawall.conf(5) describes every option.\n"
         "\n"
         "[seawall]\n"
         "listen = 127.0.0.1:6543\n"
         "http = 127.0.0.1:9543");
    print_login(connection, options);
    print_roles(json_get(catalog, "roles"));
    puts("# A tier that nodes share. Without it the local tier serves alone.\n"
         "#redis = redis://127.0.0.1:6379");

    struct names used_names = {};
    const cJSON *table;
    cJSON_ArrayForEach (table, json_get(catalog, "tables"))
        print_table(table, &used_names);
    for (size_t i = 0; i < used_names.count; i++)
        free(used_names.items[i]);
    free(used_names.items);
}

static int generate_config(PGconn *connection, const PQconninfoOption *options)
{
    char *sql = memory_format("SET search_path = pg_catalog; SET jit = off; WITH RECURSIVE %s, %s",
                              supported_key_columns_sql, tables_query);
    PGresult *result = blocking_connection_execute(connection, sql);
    free(sql);
    if (!result)
        return EXIT_FAILURE;
    cJSON *catalog = cJSON_Parse(PQgetvalue(result, 0, 0));
    print_config(connection, options, catalog);
    cJSON_Delete(catalog);
    PQclear(result);
    return EXIT_SUCCESS;
}

int run_init_command(const char *conninfo)
{
    PQconninfoOption *options = blocking_connection_parse_argument(conninfo);
    if (!options)
        return EXIT_BAD_INPUT;
    PGconn *connection = blocking_connection_open(options, nullptr);
    int status = connection ? generate_config(connection, options) : EXIT_FAILURE;
    PQfinish(connection);
    PQconninfoFree(options);
    return status;
}
