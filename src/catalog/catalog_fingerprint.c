#include "catalog/catalog_fingerprint.h"

#include "base/json.h"
#include "base/memory.h"
#include "protocol/codec.h"

#include <endian.h>
#include <inttypes.h>

const char catalog_fingerprint_sql[] =
#include "catalog/fingerprint.sql.inc"
    ;

static constexpr size_t NAME_VERSION_SIZE = 8;

/* Each list of OIDs in a table's JSON, the parameter that carries it, and the records for it. */
static const struct {
    const char *member;
    int parameter;
    int column;
    size_t version_size;
} oid_lists[] = {
    {"underlying_relations", CATALOG_PARAMETER_RELATION_OIDS, FINGERPRINT_COLUMN_RELATIONS, 8},
    {"column_relations", CATALOG_PARAMETER_COLUMN_RELATION_OIDS, FINGERPRINT_COLUMN_COLUMNS, 4},
    {"parents", CATALOG_PARAMETER_PARENT_OIDS, FINGERPRINT_COLUMN_CHILDREN, 4},
    {"column_types", CATALOG_PARAMETER_TYPE_OIDS, FINGERPRINT_COLUMN_TYPES, 4},
};

/* The records of one result column. */
struct record_index {
    unsigned char *content;
    uint64_t *sums;
    struct map sums_by_key; /* the sum of the hashes of the records with each key */
};

/* Returns an array parallel to catalog->tables. A table can be configured many times. */
static bool *select_tables(const struct catalog *catalog, const bool *selection)
{
    bool *is_selected = memory_new(catalog->table_count + 1);
    for (size_t i = 0; i < catalog->configured_table_count; i++)
        if (catalog_is_selected(selection, i) && catalog->configured_tables[i].table)
            is_selected[catalog->configured_tables[i].table->index] = true;
    return is_selected;
}

static const cJSON *get_oid_list(const struct table *table, size_t list_index)
{
    return json_get(table->definition->json, oid_lists[list_index].member);
}

static void begin_array_element(struct buffer *array)
{
    buffer_add_byte(array, buffer_size(array) == 0 ? '{' : ',');
}

static char *finish_array(struct buffer *array)
{
    buffer_add_text(array, buffer_size(array) == 0 ? "{}" : "}");
    buffer_string(array);
    return array->data;
}

static char *format_oids(const struct catalog *catalog, const bool *is_table_selected,
                         size_t list_index)
{
    struct buffer array = {};
    for (size_t i = 0; i < catalog->table_count; i++) {
        if (!is_table_selected[i])
            continue;
        const cJSON *oid;
        cJSON_ArrayForEach (oid, get_oid_list(&catalog->tables[i], list_index)) {
            begin_array_element(&array);
            buffer_format(&array, "%" PRId64, json_to_integer(oid));
        }
    }
    return finish_array(&array);
}

static char *format_names(const struct catalog *catalog, const bool *selection)
{
    struct buffer array = {};
    for (size_t i = 0; i < catalog->configured_table_count; i++) {
        if (!catalog_is_selected(selection, i))
            continue;
        begin_array_element(&array);
        buffer_add_byte(&array, '"');
        for (const char *next = catalog->configured_tables[i].name->name; *next; next++) {
            if (*next == '"' || *next == '\\')
                buffer_add_byte(&array, '\\');
            buffer_add_byte(&array, *next);
        }
        buffer_add_byte(&array, '"');
    }
    return finish_array(&array);
}

static char *copy_array(const struct catalog *catalog, const char *member)
{
    const char *array = json_get_string(catalog->json, member);
    return memory_copy_string(array ? array : "{}");
}

void catalog_build_fingerprint_parameters(const struct catalog *catalog, const bool *selection,
                                          char *values[CATALOG_FINGERPRINT_PARAMETER_COUNT])
{
    bool *is_table_selected = select_tables(catalog, selection);
    for (size_t i = 0; i < COUNT_OF(oid_lists); i++)
        values[oid_lists[i].parameter] = format_oids(catalog, is_table_selected, i);
    free(is_table_selected);
    values[CATALOG_PARAMETER_RELATION_NAMES] = format_names(catalog, selection);
    values[CATALOG_PARAMETER_ENUM_NAMES] = copy_array(catalog, "enum_names");
    values[CATALOG_PARAMETER_FUNCTION_NAMES] = copy_array(catalog, "function_names");
}

void catalog_get_fingerprint_parameters(const struct catalog *catalog,
                                        const char *values[CATALOG_FINGERPRINT_PARAMETER_COUNT])
{
    for (int i = 0; i < CATALOG_FINGERPRINT_PARAMETER_COUNT; i++)
        values[i] = catalog->fingerprint_parameters[i];
}

static struct record_index index_records(const PGresult *result, int column, size_t version_size)
{
    struct record_index index = {};
    size_t size = 0;
    index.content = PQunescapeBytea((const unsigned char *)PQgetvalue(result, 0, column), &size);
    if (!index.content)
        abort(); /* out of memory */
    index.sums = memory_new((size / version_size + 1) * sizeof *index.sums);
    struct cursor cursor = cursor_from_bytes((struct bytes){(const char *)index.content, size});
    while (cursor.rest.size > 0 && !cursor.failed) {
        struct bytes key = column == FINGERPRINT_COLUMN_NAMES
                               ? cursor_read_string(&cursor)
                               : cursor_read_bytes(&cursor, sizeof(uint32_t));
        uint64_t *sum = map_get(&index.sums_by_key, key);
        if (!sum) {
            sum = &index.sums[index.sums_by_key.count];
            map_put(&index.sums_by_key, key, sum);
        }
        *sum += hash_stable(key, hash_stable(cursor_read_bytes(&cursor, version_size), column));
    }
    return index;
}

static uint64_t get_sum(const struct record_index *index, struct bytes key)
{
    const uint64_t *sum = map_get(&index->sums_by_key, key);
    return sum ? *sum : 0;
}

static void free_index(struct record_index *index)
{
    map_clear(&index->sums_by_key, nullptr);
    free(index->sums);
    PQfreemem(index->content);
}

/* table_sums is parallel to catalog->tables. */
static void add_oid_records(const struct catalog *catalog, const PGresult *result,
                            size_t list_index, uint64_t *table_sums)
{
    struct record_index index =
        index_records(result, oid_lists[list_index].column, oid_lists[list_index].version_size);
    for (size_t i = 0; i < catalog->table_count && index.sums_by_key.count > 0; i++) {
        const cJSON *oid;
        cJSON_ArrayForEach (oid, get_oid_list(&catalog->tables[i], list_index)) {
            uint32_t key = htobe32((uint32_t)json_to_integer(oid));
            table_sums[i] += get_sum(&index, (struct bytes){(const char *)&key, sizeof key});
        }
    }
    free_index(&index);
}

void catalog_compute_table_versions(const struct catalog *catalog, const bool *selection,
                                    const PGresult *result, uint64_t *versions)
{
    uint64_t *table_sums = memory_new((catalog->table_count + 1) * sizeof *table_sums);
    for (size_t i = 0; i < COUNT_OF(oid_lists); i++)
        add_oid_records(catalog, result, i, table_sums);
    struct record_index names = index_records(result, FINGERPRINT_COLUMN_NAMES, NAME_VERSION_SIZE);
    uint64_t shared_version =
        hash_stable(bytes_from_string(PQgetvalue(result, 0, FINGERPRINT_COLUMN_SHARED_VERSION)), 0);
    for (size_t i = 0; i < catalog->configured_table_count; i++) {
        const struct configured_table *configured = &catalog->configured_tables[i];
        if (catalog_is_selected(selection, i))
            versions[i] = shared_version +
                          get_sum(&names, bytes_from_string(configured->name->name)) +
                          (configured->table ? table_sums[configured->table->index] : 0);
    }
    free_index(&names);
    free(table_sums);
}
