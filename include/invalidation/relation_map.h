/* Maps the relations of the replication stream to the catalog's tables, and their rows to keys. */
#pragma once

#include "base/map.h"
#include "catalog/catalog.h"
#include "invalidation/pgoutput.h"

/* The indexes of a prefix's key columns in a relation's tuples. */
struct key_layout {
    const struct resolved_prefix *resolved_prefix;
    size_t column_indexes[CONFIG_MAX_KEY_COLUMNS]; /* SIZE_MAX: not sent */
    bool is_in_replica_identity;                   /* so the old key is sent when it changes */
};

struct mapped_relation {
    uint32_t oid;
    struct bytes columns; /* the payload of its Relation message */
    uint64_t generation;  /* of the catalog that the following fields refer to */
    size_t *table_indexes;
    size_t table_count;
    struct key_layout *layouts;
    size_t layout_count;
};

/* A zeroed struct is an empty map. */
struct relation_map {
    struct map by_oid;
    struct buffer key_text; /* scratch space */
};

/* What one change does to the keys of one prefix. */
struct key_change {
    uint64_t hashes[2]; /* of the old and the new key, where known, without a duplicate */
    size_t hash_count;
    bool removes_key;
    bool has_unknown_key;     /* it affects a key that is not in `hashes` */
    bool may_add_unknown_key; /* and that key may be new */
};

/*
 * The last Relation message is valid for every transaction, streamed or not: PostgreSQL sends it
 * again whenever its own descriptor has been invalidated, which includes the end of a stream block
 * with uncommitted DDL.
 */
void relation_map_put(struct relation_map *map, const struct pgoutput_message *message);
/* Returns nullptr if no Relation message has described `oid`. */
const struct mapped_relation *relation_map_find(struct relation_map *map,
                                                const struct catalog *catalog, uint32_t oid);
void relation_map_clear(struct relation_map *map);

/* `type` is Insert, Update or Delete. */
struct key_change relation_map_extract_keys(struct relation_map *map,
                                            const struct key_layout *layout,
                                            enum pgoutput_type type,
                                            const struct pgoutput_tuple *old_tuple,
                                            const struct pgoutput_tuple *new_tuple);

/* The map key for an OID or an xid. It borrows `id`. */
static inline struct bytes get_id_bytes(const uint32_t *id)
{
    return (struct bytes){(const char *)id, sizeof *id};
}
