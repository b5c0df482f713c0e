#include "sql/search_path.h"

#include "base/json.h"
#include "base/memory.h"

static const char *find_schema(const struct search_path *path, enum shadowing_kind kind,
                               const char *name)
{
    const cJSON *item;
    cJSON_ArrayForEach (item, path->context->search_path) {
        const char *schema = json_to_string(item);
        if (schema && catalog_has_shadowing_name(path->catalog, kind, schema, name))
            return schema;
    }
    return nullptr;
}

bool search_path_has_temporary(const struct search_path *path, const char *name)
{
    return json_array_contains(path->context->temporary_names, name);
}

bool search_path_has_overload(const struct search_path *path, const char *name)
{
    return find_schema(path, SHADOWING_ROUTINE, name) != nullptr;
}

bool search_path_has_extension_overload(const struct search_path *path, const char *name)
{
    return find_schema(path, SHADOWING_EXTENSION_ROUTINE, name) != nullptr;
}

const char *search_path_resolve(struct search_path *path, enum shadowing_kind kind,
                                const char *name, size_t offset)
{
    if (search_path_has_temporary(path, name))
        return nullptr;
    const char *schema = find_schema(path, kind, name);
    if (schema)
        *ARRAY_PUSH(path->qualifiers, path->qualifier_count) = (struct qualifier){offset, schema};
    return schema;
}

static int compare_offsets(const void *a, const void *b)
{
    size_t first = ((const struct qualifier *)a)->offset;
    size_t second = ((const struct qualifier *)b)->offset;
    return (first > second) - (first < second);
}

char *search_path_qualify(struct search_path *path, const char *sql)
{
    if (path->qualifier_count > 1)
        qsort(path->qualifiers, path->qualifier_count, sizeof *path->qualifiers, compare_offsets);
    struct buffer qualified = {};
    size_t copied_size = 0;
    for (size_t i = 0; i < path->qualifier_count; i++) {
        const struct qualifier *qualifier = &path->qualifiers[i];
        buffer_add(&qualified, sql + copied_size, qualifier->offset - copied_size);
        if (qualifier->offset > 0 && sql[qualifier->offset - 1] != ' ')
            buffer_add_byte(&qualified, ' ');
        buffer_add_quoted(&qualified, '"', bytes_from_string(qualifier->schema));
        buffer_add_byte(&qualified, '.');
        copied_size = qualifier->offset;
    }
    buffer_add_text(&qualified, sql + copied_size);
    buffer_string(&qualified);
    return qualified.data;
}

void search_path_free(struct search_path *path)
{
    free(path->qualifiers);
}
