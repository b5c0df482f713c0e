#include "catalog/catalog_load.h"

#include "base/json.h"
#include "base/memory.h"
#include "stats/counters.h"

/* Each file reads only the named queries of the files before it. */
const char catalog_query_sql[] = "WITH RECURSIVE "
#include "catalog/queries/parameters.sql.inc"
                                 ","
#include "catalog/queries/roles.sql.inc"
                                 ","
#include "catalog/queries/relations.sql.inc"
                                 ","
#include "catalog/queries/publication.sql.inc"
                                 ","
#include "catalog/queries/types.sql.inc"
                                 ","
#include "catalog/queries/node_types.sql.inc"
                                 ","
#include "catalog/queries/expressions.sql.inc"
                                 ","
#include "catalog/queries/columns.sql.inc"
                                 ","
#include "catalog/queries/functions.sql.inc"
                                 ","
#include "catalog/queries/side_effects.sql.inc"
                                 ","
#include "catalog/queries/cacheability.sql.inc"
                                 ","
#include "catalog/queries/versions.sql.inc"
                                 ","
#include "catalog/queries/tables.sql.inc"
                                 ","
#include "catalog/queries/shadowing_names.sql.inc"
                                 ","
#include "catalog/queries/name_safety.sql.inc"
                                 " "
#include "catalog/catalog.sql.inc"
    ;

static void add_table_name(cJSON *tables, const struct table_name *name)
{
    cJSON *item = cJSON_CreateObject();
    if (name->schema)
        cJSON_AddStringToObject(item, "schema", name->schema);
    cJSON_AddStringToObject(item, "name", name->name);
    cJSON_AddItemToArray(tables, item);
}

void catalog_add_table_names(cJSON *tables, const struct prefix *prefix)
{
    add_table_name(tables, &prefix->table);
    for (size_t i = 0; i < prefix->joins.count; i++)
        add_table_name(tables, &prefix->joins.items[i]);
}

void catalog_add_name_array(cJSON *object, const char *member, const struct names *names)
{
    cJSON *array = cJSON_AddArrayToObject(object, member);
    for (size_t i = 0; i < names->count; i++)
        cJSON_AddItemToArray(array, cJSON_CreateString(names->items[i]));
}

/* Frees `parameter`. */
static char *finish_parameter(cJSON *parameter, const struct config *config)
{
    catalog_add_name_array(parameter, "roles", &config->roles);
    cJSON_AddStringToObject(parameter, "publication", config->publication);
    cJSON_AddStringToObject(parameter, "functions", builtin_get_function_names());
    char *text = cJSON_PrintUnformatted(parameter);
    cJSON_Delete(parameter);
    return text;
}

char *catalog_build_query_parameter(const struct config *config)
{
    cJSON *parameter = cJSON_CreateObject();
    cJSON *tables = cJSON_AddArrayToObject(parameter, "tables");
    for (size_t i = 0; i < config->prefix_count; i++)
        catalog_add_table_names(tables, &config->prefixes[i]);
    return finish_parameter(parameter, config);
}

char *catalog_build_update_parameter(const struct catalog *base, const bool *selection)
{
    cJSON *parameter = cJSON_CreateObject();
    cJSON *tables = cJSON_AddArrayToObject(parameter, "tables");
    cJSON *types = cJSON_AddArrayToObject(parameter, "retained_types");
    for (size_t i = 0; i < base->configured_table_count; i++) {
        const struct configured_table *configured = &base->configured_tables[i];
        const cJSON *type;
        if (selection[i])
            add_table_name(tables, configured->name);
        else if (configured->table)
            cJSON_ArrayForEach (type, json_get(configured->table->definition->json, "column_types"))
                cJSON_AddItemToArray(types, cJSON_Duplicate(type, false));
    }
    return finish_parameter(parameter, base->config);
}

static struct column read_column(const cJSON *json)
{
    static const char *const classes[] = {"plain", "time", "output_only"};
    uint32_t base_type = (uint32_t)json_to_integer(json_get(json, "key_type"));
    const struct builtin_type *type = builtin_find_type_by_oid(base_type);
    struct column column = {
        .name = json_get_string(json, "name"),
        .type = (uint32_t)json_to_integer(json_get(json, "type")),
        .xmin = (uint32_t)json_to_integer(json_get(json, "xmin")),
        .class = COLUMN_UNSUPPORTED,
        .key_type = type && type->oid == base_type ? type->key_type : KEY_NONE,
        .select_roles = json_get(json, "select_roles"),
    };
    for (size_t i = 0; i < COUNT_OF(classes); i++)
        if (json_equals_string(json_get(json, "class"), classes[i]))
            column.class = (enum column_class)i;
    return column;
}

/* Takes ownership of `json`. */
static void read_table(struct catalog *catalog, cJSON *json)
{
    struct table *table = ARRAY_PUSH(catalog->tables, catalog->table_count);
    *table = (struct table){
        .definition = memory_new(sizeof *table->definition),
        .oid = (uint32_t)json_to_integer(json_get(json, "oid")),
        .schema = json_get_string(json, "schema"),
        .name = json_get_string(json, "name"),
        .is_view = cJSON_IsTrue(json_get(json, "is_view")),
        .uncacheable_reason = json_get_string(json, "uncacheable_reason"),
        .unpublished_reason = json_get_string(json, "unpublished_reason"),
        .publication_fingerprint = json_get_string(json, "publication_fingerprint"),
        .storage_version = json_get_string(json, "storage_version"),
        .underlying_relations = json_get(json, "underlying_relations"),
        .parents = json_get(json, "parents"),
        .child_count = (size_t)json_to_integer(json_get(json, "child_count")),
        .unique_keys = json_get(json, "unique_keys"),
    };
    const cJSON *column;
    cJSON_ArrayForEach (column, json_get(json, "columns"))
        *ARRAY_PUSH(table->columns, table->column_count) = read_column(column);
    *table->definition =
        (struct table_definition){.reference_count = 1, .json = json, .columns = table->columns};

    char *text = cJSON_PrintUnformatted(json);
    table->fingerprint = hash_digest(bytes_from_string(text));
    free(text);
}

static int compare_oids(uint32_t first, uint32_t second)
{
    return (first > second) - (first < second);
}

static int compare_tables(const void *a, const void *b)
{
    return compare_oids(((const struct table *)a)->oid, ((const struct table *)b)->oid);
}

static int compare_relation_uses(const void *a, const void *b)
{
    return compare_oids(((const struct relation_use *)a)->oid,
                        ((const struct relation_use *)b)->oid);
}

static void sort_tables(struct catalog *catalog)
{
    if (catalog->table_count > 1)
        qsort(catalog->tables, catalog->table_count, sizeof *catalog->tables, compare_tables);
}

static void read_tables(struct catalog *catalog)
{
    cJSON *tables = cJSON_GetObjectItemCaseSensitive(catalog->json, "tables");
    for (cJSON *table; (table = cJSON_DetachItemFromArray(tables, 0));)
        read_table(catalog, table);
    sort_tables(catalog);
}

/* Adds the tables of `base` that are still configured and have not been read again. */
static void retain_tables(struct catalog *catalog, const struct catalog *base,
                          const bool *selection)
{
    bool *is_retained = memory_new(base->table_count + 1);
    for (size_t i = 0; i < base->configured_table_count; i++) {
        const struct table *table = base->configured_tables[i].table;
        if (!selection[i] && table && !catalog_find_table_by_oid(catalog, table->oid))
            is_retained[table->index] = true;
    }
    for (size_t i = 0; i < base->table_count; i++) {
        if (!is_retained[i])
            continue;
        base->tables[i].definition->reference_count++;
        *ARRAY_PUSH(catalog->tables, catalog->table_count) = base->tables[i];
    }
    free(is_retained);
    sort_tables(catalog);
}

static void retain_shadowing_relations(struct catalog *catalog, const struct catalog *base,
                                       const bool *selection)
{
    struct map selected_names = {};
    for (size_t i = 0; i < base->configured_table_count; i++) {
        char *name = base->configured_tables[i].name->name;
        if (selection[i])
            map_put(&selected_names, bytes_from_string(name), name);
    }
    catalog_copy_shadowing_relations(catalog, base, &selected_names);
    map_clear(&selected_names, nullptr);
}

static void index_tables(struct catalog *catalog)
{
    for (size_t i = 0; i < catalog->table_count; i++) {
        struct table *table = &catalog->tables[i];
        table->index = i;
        table->first_prefix = nullptr;
        table->next_with_name =
            map_put(&catalog->tables_by_name, bytes_from_string(table->name), table);
        const cJSON *oid;
        cJSON_ArrayForEach (oid, table->underlying_relations)
            *ARRAY_PUSH(catalog->relation_uses, catalog->relation_use_count) =
                (struct relation_use){(uint32_t)json_to_integer(oid), table};
    }
    if (catalog->relation_use_count > 1)
        qsort(catalog->relation_uses, catalog->relation_use_count, sizeof *catalog->relation_uses,
              compare_relation_uses);
}

static struct digest compute_key_fingerprint(const struct resolved_prefix *resolved_prefix)
{
    struct buffer text = {0};
    buffer_format(&text, "%s %s", resolved_prefix->table->publication_fingerprint,
                  resolved_prefix->table->storage_version);
    for (size_t i = 0; i < resolved_prefix->key_column_count; i++)
        buffer_format(&text, " %u", resolved_prefix->key_columns[i]->xmin);
    struct digest fingerprint = hash_digest(buffer_bytes(&text));
    buffer_free(&text);
    return fingerprint;
}

/* Returns the reason why the prefix is not cacheable, or nullptr. */
static char *resolve_key_columns(struct resolved_prefix *resolved_prefix)
{
    const struct names *key = &resolved_prefix->prefix->key;
    resolved_prefix->keyspace = resolved_prefix->table->oid;
    for (size_t i = 0; i < key->count; i++) {
        const struct column *column = table_find_column(resolved_prefix->table, key->items[i]);
        if (!column)
            return memory_format("table %s has no column %s", resolved_prefix->table->name,
                                 key->items[i]);
        if (column->key_type == KEY_NONE)
            return memory_format("column %s cannot be a key: keys are integers, uuid, or text with "
                                 "a deterministic collation, and are not generated",
                                 column->name);
        resolved_prefix->key_columns[resolved_prefix->key_column_count++] = column;
        resolved_prefix->keyspace =
            hash_stable(bytes_from_string(column->name), resolved_prefix->keyspace);
    }
    resolved_prefix->key_fingerprint = compute_key_fingerprint(resolved_prefix);
    return nullptr;
}

static void list_configured_tables(struct catalog *catalog)
{
    for (size_t i = 0; i < catalog->config->prefix_count; i++) {
        const struct prefix *prefix = &catalog->config->prefixes[i];
        for (size_t j = 0; j <= prefix->joins.count; j++)
            *ARRAY_PUSH(catalog->configured_tables, catalog->configured_table_count) =
                (struct configured_table){.name = j == 0 ? &prefix->table
                                                         : &prefix->joins.items[j - 1]};
    }
}

/* The result has one OID for each selected table name, in the same order. */
static void resolve_configured_tables(struct catalog *catalog, const struct catalog *base,
                                      const bool *selection)
{
    const cJSON *oids = json_get(catalog->json, "configured_tables");
    const cJSON *next_oid = oids ? oids->child : nullptr;
    for (size_t i = 0; i < catalog->configured_table_count; i++) {
        uint32_t oid = 0;
        if (catalog_is_selected(selection, i)) {
            oid = (uint32_t)json_to_integer(next_oid);
            next_oid = next_oid ? next_oid->next : nullptr;
        } else if (base->configured_tables[i].table) {
            oid = base->configured_tables[i].table->oid;
        }
        catalog->configured_tables[i].table = catalog_find_table_by_oid(catalog, oid);
    }
}

/* `configured` has the prefix's table, and then its joins. */
static void resolve_prefix(struct catalog *catalog, struct resolved_prefix *resolved_prefix,
                           const struct configured_table *configured)
{
    const struct prefix *prefix = resolved_prefix->prefix;
    resolved_prefix->counters = counters_intern_prefix(prefix->name);
    map_put(&catalog->prefixes_by_name, bytes_from_string(prefix->name), resolved_prefix);
    for (size_t i = 1; i <= prefix->joins.count; i++)
        if (configured[i].table)
            *ARRAY_PUSH(resolved_prefix->joins, resolved_prefix->join_count) = configured[i].table;
    if (!configured->table) {
        resolved_prefix->uncacheable_reason =
            memory_format("table %s does not exist, or is in several schemas and none is named",
                          prefix->table.name);
        return;
    }
    struct table *table = &catalog->tables[configured->table->index];
    resolved_prefix->table = table;
    resolved_prefix->next_of_table = table->first_prefix;
    table->first_prefix = resolved_prefix;
    resolved_prefix->uncacheable_reason = resolve_key_columns(resolved_prefix);
}

static void resolve_prefixes(struct catalog *catalog)
{
    size_t count = catalog->resolved_prefix_count = catalog->config->prefix_count;
    catalog->resolved_prefixes = memory_new((count + 1) * sizeof *catalog->resolved_prefixes);
    const struct configured_table *configured = catalog->configured_tables;
    for (size_t i = 0; i < count; i++) {
        struct resolved_prefix *resolved_prefix = &catalog->resolved_prefixes[i];
        resolved_prefix->index = i;
        resolved_prefix->prefix = &catalog->config->prefixes[i];
        resolve_prefix(catalog, resolved_prefix, configured);
        configured += 1 + resolved_prefix->prefix->joins.count;
    }
}

static void index_names(struct catalog *catalog)
{
    cJSON *item;
    cJSON_ArrayForEach (item, json_get(catalog->json, "relations"))
        map_put(&catalog->relations, bytes_from_string(item->string), item);
    cJSON_ArrayForEach (item, json_get(catalog->json, "routines"))
        map_put(&catalog->routines, bytes_from_string(item->string), item);
    cJSON_ArrayForEach (item, json_get(catalog->json, "shadowing_names"))
        catalog_add_shadowing_name(catalog, json_to_string(cJSON_GetArrayItem(item, 0)),
                                   json_to_string(cJSON_GetArrayItem(item, 1)),
                                   json_to_string(cJSON_GetArrayItem(item, 2)));
}

/* `base` and `selection` are both nullptr if `result` has all tables. */
static struct catalog *build_catalog(struct config *config, const char *server_id,
                                     const char *result, const struct catalog *base,
                                     const bool *selection)
{
    static _Atomic uint64_t last_generation;
    cJSON *json = cJSON_Parse(result);
    if (!json)
        return nullptr;
    struct catalog *catalog = memory_new(sizeof *catalog);
    catalog->reference_count = 1;
    catalog->generation = ++last_generation;
    catalog->config = config_retain(config);
    catalog->server_id = memory_copy_string(server_id);
    catalog->server_instance_id =
        hash_stable(bytes_from_string(server_id),
                    hash_stable(bytes_from_string(json_get_string(json, "system")), 0));
    catalog->database = json_get_string(json, "database");
    catalog->encoding = json_get_string(json, "encoding");
    catalog->is_standby = cJSON_IsTrue(json_get(json, "is_standby"));
    catalog->has_publication_race = cJSON_IsTrue(json_get(json, "has_publication_race"));
    catalog->writes_may_run_ddl = cJSON_IsTrue(json_get(json, "writes_may_run_ddl"));
    catalog->writes_may_change_settings =
        cJSON_IsTrue(json_get(json, "writes_may_change_settings"));
    catalog->json = json;

    read_tables(catalog);
    if (selection) {
        retain_tables(catalog, base, selection);
        retain_shadowing_relations(catalog, base, selection);
    }
    index_tables(catalog);
    index_names(catalog);
    list_configured_tables(catalog);
    resolve_configured_tables(catalog, base, selection);
    resolve_prefixes(catalog);
    catalog->fingerprint_parameters =
        memory_new((CATALOG_FINGERPRINT_PARAMETER_COUNT + 1) * sizeof(char *));
    catalog_build_fingerprint_parameters(catalog, nullptr, catalog->fingerprint_parameters);
    return catalog;
}

struct catalog *catalog_new(struct config *config, const char *server_id, const char *result)
{
    return build_catalog(config, server_id, result, nullptr, nullptr);
}

struct catalog *catalog_new_update(const struct catalog *base, const bool *selection,
                                   const char *result)
{
    return build_catalog(base->config, base->server_id, result, base, selection);
}
