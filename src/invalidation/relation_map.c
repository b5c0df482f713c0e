#include "invalidation/relation_map.h"

#include "base/memory.h"
#include "sql/row_key.h"

enum key_status {
    KEY_HASHED,
    KEY_IS_NULL, /* which no = matches */
    KEY_UNCHANGED,
    KEY_UNREADABLE,
};

static void free_relation(void *object)
{
    struct mapped_relation *relation = object;
    if (!relation)
        return;
    free((char *)relation->columns.data);
    free(relation->table_indexes);
    free(relation->layouts);
    free(relation);
}

void relation_map_put(struct relation_map *map, const struct pgoutput_message *message)
{
    struct bytes columns = message->payload;
    struct mapped_relation *relation = memory_new(sizeof *relation);
    relation->oid = message->relation_oid;
    relation->columns = (struct bytes){memory_copy(columns.data, columns.size), columns.size};
    free_relation(map_put(&map->by_oid, get_id_bytes(&relation->oid), relation));
}

void relation_map_clear(struct relation_map *map)
{
    map_clear(&map->by_oid, free_relation);
    buffer_free(&map->key_text);
}

static struct key_layout compute_layout(struct bytes columns,
                                        const struct resolved_prefix *resolved_prefix)
{
    struct key_layout layout = {.resolved_prefix = resolved_prefix};
    size_t identity_count = 0;
    memset(layout.column_indexes, 0xff, sizeof layout.column_indexes);
    struct cursor cursor = cursor_from_bytes(columns);
    struct pgoutput_column column;
    for (size_t i = 0; pgoutput_read_column(&cursor, &column); i++) {
        for (size_t j = 0; j < resolved_prefix->key_column_count; j++) {
            if (bytes_equal_string(column.name, resolved_prefix->key_columns[j]->name) &&
                column.type_oid == resolved_prefix->key_columns[j]->type) {
                layout.column_indexes[j] = i;
                identity_count += column.is_replica_identity;
            }
        }
    }
    layout.is_in_replica_identity = identity_count == resolved_prefix->key_column_count;
    return layout;
}

static void resolve_relation(struct mapped_relation *relation, const struct catalog *catalog)
{
    relation->generation = catalog->generation;
    relation->table_count = relation->layout_count = 0;
    size_t use_count;
    const struct relation_use *uses =
        catalog_find_relation_uses(catalog, relation->oid, &use_count);
    for (size_t i = 0; i < use_count; i++) {
        *ARRAY_PUSH(relation->table_indexes, relation->table_count) = uses[i].table->index;
        for (const struct resolved_prefix *resolved_prefix = uses[i].table->first_prefix;
             resolved_prefix; resolved_prefix = resolved_prefix->next_of_table)
            if (resolved_prefix->key_column_count > 0 &&
                resolved_prefix_needs_stream(resolved_prefix))
                *ARRAY_PUSH(relation->layouts, relation->layout_count) =
                    compute_layout(relation->columns, resolved_prefix);
    }
}

const struct mapped_relation *relation_map_find(struct relation_map *map,
                                                const struct catalog *catalog, uint32_t oid)
{
    struct mapped_relation *relation = map_get(&map->by_oid, get_id_bytes(&oid));
    if (relation && relation->generation != catalog->generation)
        resolve_relation(relation, catalog);
    return relation;
}

/* A TOASTed value that an update did not change is only in `old_tuple`, if anywhere. */
static enum key_status hash_key(struct buffer *text, const struct key_layout *layout,
                                const struct pgoutput_tuple *tuple,
                                const struct pgoutput_tuple *old_tuple, uint64_t *hash)
{
    size_t unchanged_count = 0;
    buffer_clear(text);
    for (size_t i = 0; i < layout->resolved_prefix->key_column_count; i++) {
        size_t index = layout->column_indexes[i];
        if (index >= tuple->column_count)
            return KEY_UNREADABLE;
        const struct pgoutput_tuple *source = tuple;
        if (tuple->kinds[index] == LOGICALREP_COLUMN_UNCHANGED && index < old_tuple->column_count &&
            old_tuple->kinds[index] == LOGICALREP_COLUMN_TEXT)
            source = old_tuple;
        if (source->kinds[index] == LOGICALREP_COLUMN_NULL)
            return KEY_IS_NULL;
        if (source->kinds[index] == LOGICALREP_COLUMN_TEXT)
            row_key_append(text, i, source->values[index]);
        else
            unchanged_count++;
    }
    if (unchanged_count > 0)
        return unchanged_count == layout->resolved_prefix->key_column_count ? KEY_UNCHANGED
                                                                            : KEY_UNREADABLE;
    *hash = row_key_hash(layout->resolved_prefix, buffer_bytes(text));
    return KEY_HASHED;
}

struct key_change relation_map_extract_keys(struct relation_map *map,
                                            const struct key_layout *layout,
                                            enum pgoutput_type type,
                                            const struct pgoutput_tuple *old_tuple,
                                            const struct pgoutput_tuple *new_tuple)
{
    uint64_t old_hash = 0;
    uint64_t new_hash = 0;
    enum key_status old_status = KEY_IS_NULL;
    enum key_status new_status = KEY_IS_NULL;
    if (type != LOGICAL_REP_MSG_INSERT && !layout->is_in_replica_identity)
        old_status = KEY_UNREADABLE;
    else if (old_tuple->column_count > 0)
        old_status = hash_key(&map->key_text, layout, old_tuple, old_tuple, &old_hash);
    if (type != LOGICAL_REP_MSG_DELETE)
        new_status = hash_key(&map->key_text, layout, new_tuple, old_tuple, &new_hash);

    bool has_distinct_old_key = old_status == KEY_HASHED && old_hash != new_hash;
    struct key_change change = {
        .removes_key = type == LOGICAL_REP_MSG_DELETE || has_distinct_old_key,
        .has_unknown_key = old_status >= KEY_UNCHANGED || new_status >= KEY_UNCHANGED,
        .may_add_unknown_key = new_status == KEY_UNREADABLE,
    };
    if (has_distinct_old_key)
        change.hashes[change.hash_count++] = old_hash;
    if (new_status == KEY_HASHED)
        change.hashes[change.hash_count++] = new_hash;
    return change;
}
