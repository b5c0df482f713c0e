#include "cli/prerequisites.h"

#include "catalog/catalog_load.h"
#include <cjson/cJSON.h>

const char supported_key_columns_sql[] =
#include "cli/supported_key_columns.sql.inc"
    ;
static const char prologue_sql[] =
#include "cli/prologue.sql.inc"
    ;
const char replica_identity_sql[] =
#include "cli/replica_identity.sql.inc"
    ;
static const char resolve_sql[] =
#include "cli/resolve_objects.sql.inc"
    "\n"
#include "cli/resolve_relations.sql.inc"
    ;
static const char query_sql[] =
#include "cli/prerequisites_login.sql.inc"
    "UNION ALL\n"
#include "cli/prerequisites_publication.sql.inc"
    "UNION ALL\n"
#include "cli/prerequisites_grants.sql.inc"
    "UNION ALL\n"
#include "cli/prerequisites_tables.sql.inc"
    ;

/* The prefix's own table is the first of "tables". */
static cJSON *serialize_prefix(const struct prefix *prefix)
{
    cJSON *object = cJSON_CreateObject();
    cJSON_AddStringToObject(object, "name", prefix->name);
    cJSON_AddBoolToObject(object, "published", prefix->consistency != CONSISTENCY_UNTIL_EXPIRY);
    cJSON_AddBoolToObject(object, "has_filter",
                          prefix->bloom && prefix->key.count > 0 &&
                              prefix->consistency != CONSISTENCY_UNTIL_EXPIRY);
    catalog_add_name_array(object, "key", &prefix->key);
    cJSON *tables = cJSON_AddArrayToObject(object, "tables");
    catalog_add_table_names(tables, prefix);
    return object;
}

/* Adds `tree` as JSON escaped for an E'' literal, without its last `omitted_size` bytes, and frees
 * it. */
static void add_json(struct buffer *sql, cJSON *tree, size_t omitted_size)
{
    char *text = cJSON_PrintUnformatted(tree);
    for (size_t i = 0, size = strlen(text) - omitted_size; i < size; i++) {
        if (text[i] == '\'' || text[i] == '\\')
            buffer_add_byte(sql, text[i]);
        buffer_add_byte(sql, text[i]);
    }
    cJSON_free(text);
    cJSON_Delete(tree);
}

/* All names are in one literal outside the dollar-quoted block, so none is parsed as SQL. */
void prerequisites_add_prologue(struct buffer *sql, const struct config *config, const char *login,
                                const char *database)
{
    cJSON *settings = cJSON_CreateObject();
    cJSON_AddStringToObject(settings, "database", database);
    cJSON_AddStringToObject(settings, "login", login);
    cJSON_AddStringToObject(settings, "publication", config->publication);
    catalog_add_name_array(settings, "roles", &config->roles);

    buffer_format(sql, "%sSET LOCAL seawall.config = E'", prologue_sql);
    add_json(sql, settings, strlen("}"));
    buffer_add_text(sql, ",\"prefixes\":[");
    for (size_t i = 0; i < config->prefix_count; i++) {
        buffer_add_text(sql, i == 0 ? "\n    " : ",\n    ");
        add_json(sql, serialize_prefix(&config->prefixes[i]), 0);
    }
    buffer_add_text(sql, "]}';\n");
}

void prerequisites_add_query(struct buffer *sql)
{
    buffer_format(sql, "WITH RECURSIVE\n%s,\n%s,\n", supported_key_columns_sql, resolve_sql);
    buffer_format(
        sql,
        "replica_identities AS (\n"
        "SELECT * FROM (SELECT DISTINCT oid FROM hierarchies) h(relation_oid), LATERAL (\n%s) identity)\n%s",
        replica_identity_sql, query_sql);
}
