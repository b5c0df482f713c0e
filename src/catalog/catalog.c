#include "catalog/catalog.h"

#include "base/json.h"
#include "base/memory.h"

#include <string.h>

struct catalog *catalog_retain(const struct catalog *catalog)
{
    struct catalog *retained = (struct catalog *)catalog;
    retained->reference_count++;
    return retained;
}

static void release_definition(struct table_definition *definition)
{
    if (--definition->reference_count > 0)
        return;
    cJSON_Delete(definition->json);
    free(definition->columns);
    free(definition);
}

void catalog_release(struct catalog *catalog)
{
    if (!catalog || --catalog->reference_count > 0)
        return;
    for (size_t i = 0; i < catalog->table_count; i++)
        release_definition(catalog->tables[i].definition);
    for (size_t i = 0; i < catalog->resolved_prefix_count; i++) {
        free(catalog->resolved_prefixes[i].joins);
        free(catalog->resolved_prefixes[i].uncacheable_reason);
        struct private_data *private_data = catalog->resolved_prefixes[i].private_data;
        if (private_data)
            private_data->release(private_data);
    }
    free(catalog->tables);
    free(catalog->resolved_prefixes);
    free(catalog->configured_tables);
    free(catalog->relation_uses);
    for (char **parameter = catalog->fingerprint_parameters; *parameter; parameter++)
        free(*parameter);
    free(catalog->fingerprint_parameters);
    map_clear(&catalog->tables_by_name, nullptr);
    map_clear(&catalog->prefixes_by_name, nullptr);
    map_clear(&catalog->relations, nullptr);
    map_clear(&catalog->routines, nullptr);
    map_clear(&catalog->shadowing_names, free);
    cJSON_Delete(catalog->json);
    config_release(catalog->config);
    free(catalog->server_id);
    free(catalog);
}

bool catalog_has_role(const struct catalog *catalog, const char *role)
{
    return json_array_contains(json_get(catalog->json, "roles"), role);
}

const struct table *catalog_find_table(const struct catalog *catalog, const char *schema,
                                       const char *name)
{
    const struct table *table = map_get(&catalog->tables_by_name, bytes_from_string(name));
    while (table && schema && strcmp(table->schema, schema) != 0)
        table = table->next_with_name;
    return table;
}

static int compare_table_oid(const void *oid, const void *table)
{
    uint32_t first = *(const uint32_t *)oid;
    uint32_t second = ((const struct table *)table)->oid;
    return (first > second) - (first < second);
}

const struct table *catalog_find_table_by_oid(const struct catalog *catalog, uint32_t oid)
{
    if (catalog->table_count == 0)
        return nullptr;
    return bsearch(&oid, catalog->tables, catalog->table_count, sizeof *catalog->tables,
                   compare_table_oid);
}

const struct relation_use *catalog_find_relation_uses(const struct catalog *catalog, uint32_t oid,
                                                      size_t *count)
{
    const struct relation_use *uses = catalog->relation_uses;
    size_t first = 0;
    for (size_t end = catalog->relation_use_count; first < end;) {
        size_t middle = first + (end - first) / 2;
        if (uses[middle].oid < oid)
            first = middle + 1;
        else
            end = middle;
    }
    *count = 0;
    while (first + *count < catalog->relation_use_count && uses[first + *count].oid == oid)
        ++*count;
    return *count > 0 ? &uses[first] : nullptr;
}

const struct resolved_prefix *catalog_find_prefix(const struct catalog *catalog, const char *name)
{
    return map_get(&catalog->prefixes_by_name, bytes_from_string(name));
}

static char *format_shadowing_key(const char *kind_name, const char *schema, const char *name)
{
    return memory_format("%s %zu %s%s", kind_name, strlen(schema), schema, name);
}

void catalog_add_shadowing_name(struct catalog *catalog, const char *kind_name, const char *schema,
                                const char *name)
{
    char *key = format_shadowing_key(kind_name, schema, name);
    free(map_put(&catalog->shadowing_names, bytes_from_string(key), key));
}

void catalog_copy_shadowing_relations(struct catalog *catalog, const struct catalog *source,
                                      const struct map *excluded_names)
{
    static const char kind_prefix[] = "relation ";
    const char *key;
    for (size_t cursor = 0; (key = map_next(&source->shadowing_names, &cursor));) {
        if (strncmp(key, kind_prefix, strlen(kind_prefix)) != 0)
            continue;
        char *separator;
        size_t schema_length = strtoul(key + strlen(kind_prefix), &separator, 10);
        if (map_get(excluded_names, bytes_from_string(separator + 1 + schema_length)))
            continue;
        char *copy = memory_copy_string(key);
        free(map_put(&catalog->shadowing_names, bytes_from_string(copy), copy));
    }
}

bool catalog_has_shadowing_name(const struct catalog *catalog, enum shadowing_kind kind,
                                const char *schema, const char *name)
{
    static const char *const kind_names[] = {
        [SHADOWING_RELATION] = "relation",
        [SHADOWING_TYPE] = "type",
        [SHADOWING_ROUTINE] = "routine",
        [SHADOWING_EXTENSION_ROUTINE] = "extension routine",
    };
    char *key = format_shadowing_key(kind_names[kind], schema, name);
    bool is_found = map_get(&catalog->shadowing_names, bytes_from_string(key));
    free(key);
    return is_found;
}

bool catalog_has_enum(const struct catalog *catalog, const char *schema, const char *name)
{
    const cJSON *type;
    cJSON_ArrayForEach (type, json_get(catalog->json, "enums"))
        if (json_equals_string(json_get(type, "name"), name) &&
            (!schema || json_equals_string(json_get(type, "schema"), schema)))
            return true;
    return false;
}

bool catalog_is_enum(const struct catalog *catalog, uint32_t type_or_array)
{
    const cJSON *type;
    cJSON_ArrayForEach (type, json_get(catalog->json, "enums"))
        if (json_to_integer(json_get(type, "oid")) == type_or_array ||
            json_to_integer(json_get(type, "array")) == type_or_array)
            return true;
    return false;
}

static enum name_safety get_name_safety(const struct map *names, const char *name)
{
    const cJSON *is_safe = map_get(names, bytes_from_string(name));
    if (!is_safe)
        return NAME_UNKNOWN;
    return cJSON_IsTrue(is_safe) ? NAME_SAFE : NAME_RUNS_USER_CODE;
}

enum name_safety catalog_get_relation_safety(const struct catalog *catalog, const char *name)
{
    return get_name_safety(&catalog->relations, name);
}

enum name_safety catalog_get_routine_safety(const struct catalog *catalog, const char *name)
{
    return get_name_safety(&catalog->routines, name);
}

bool catalog_has_row_function(const struct catalog *catalog, const char *name)
{
    return json_array_contains(json_get(catalog->json, "row_functions"), name);
}

bool resolved_prefix_has_view(const struct resolved_prefix *resolved_prefix)
{
    for (size_t i = 0; i < resolved_prefix->join_count; i++)
        if (resolved_prefix->joins[i]->is_view)
            return true;
    return resolved_prefix->table->is_view;
}

bool resolved_prefix_is_usable(const struct resolved_prefix *resolved_prefix)
{
    return !resolved_prefix->uncacheable_reason && !resolved_prefix->table->uncacheable_reason;
}

bool resolved_prefix_needs_stream(const struct resolved_prefix *resolved_prefix)
{
    return resolved_prefix_is_usable(resolved_prefix) &&
           !resolved_prefix->table->unpublished_reason &&
           resolved_prefix->prefix->consistency != CONSISTENCY_UNTIL_EXPIRY;
}

bool resolved_prefix_needs_filter(const struct resolved_prefix *resolved_prefix)
{
    return resolved_prefix_needs_stream(resolved_prefix) && resolved_prefix->key_column_count > 0 &&
           resolved_prefix->prefix->bloom;
}

const char *resolved_prefix_get_uncacheable_reason(const struct resolved_prefix *resolved_prefix)
{
    if (resolved_prefix->uncacheable_reason)
        return resolved_prefix->uncacheable_reason;
    if (resolved_prefix->table->uncacheable_reason)
        return resolved_prefix->table->uncacheable_reason;
    if (resolved_prefix->prefix->consistency == CONSISTENCY_UNTIL_EXPIRY)
        return nullptr;
    return resolved_prefix->table->unpublished_reason;
}

struct private_data *
resolved_prefix_attach_private_data(const struct resolved_prefix *resolved_prefix,
                                    struct private_data *private_data)
{
    struct private_data *attached = nullptr;
    if (atomic_compare_exchange_strong(&((struct resolved_prefix *)resolved_prefix)->private_data,
                                       &attached, private_data))
        return private_data;
    private_data->release(private_data);
    return attached;
}

const struct column *table_find_column(const struct table *table, const char *name)
{
    for (size_t i = 0; i < table->column_count; i++)
        if (strcmp(table->columns[i].name, name) == 0)
            return &table->columns[i];
    return nullptr;
}

bool column_is_readable(const struct column *column, const char *role)
{
    return json_array_contains(column->select_roles, role);
}

void table_add_search_path(struct buffer *sql, const struct table *table)
{
    buffer_add_text(sql, "SET search_path = pg_catalog, ");
    buffer_add_quoted(sql, '"', bytes_from_string(table->schema));
    buffer_add_text(sql, ", pg_temp");
}
