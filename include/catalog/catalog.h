/*
 * A copy of the relevant part of PostgreSQL's catalog, with the configuration resolved against it.
 * It is immutable and reference-counted; a change to either creates a new one (catalog_load.h).
 * Names are in the server's encoding.
 */
#pragma once

#include "base/buffer.h"
#include "base/hash.h"
#include "base/map.h"
#include "catalog/builtins.h"
#include "config/config.h"

#include <stdatomic.h>

enum column_class {
    COLUMN_PLAIN,
    COLUMN_TIME,        /* like COLUMN_PLAIN, and a date or a timestamp */
    COLUMN_OUTPUT_ONLY, /* may only be returned, because its operators are not built in */
    COLUMN_UNSUPPORTED, /* even its output depends on the catalog */
};

struct column {
    const char *name;
    uint32_t type;
    uint32_t xmin; /* of its pg_attribute row */
    enum column_class class;
    enum key_type key_type;
    const struct cJSON *select_roles; /* the configured roles that may SELECT it */
};

/* Owns what a table points to. Successive catalogs share it while the table is unchanged. */
struct table_definition {
    atomic_uint reference_count;
    struct cJSON *json;
    struct column *columns;
};

struct table {
    struct table_definition *definition;
    size_t index; /* in catalog->tables */
    uint32_t oid;
    const char *schema;
    const char *name;
    bool is_view;
    const char *uncacheable_reason;      /* nullptr if it can be cached */
    const char *unpublished_reason;      /* nullptr if the replication stream has its changes */
    const char *publication_fingerprint; /* changes with its membership in the publication */
    const char *storage_version; /* changes with a rewrite, a rename, or the set of partitions */
    struct digest fingerprint;   /* of all that the catalog query returns for it */
    struct column *columns;
    size_t column_count;
    /* The OIDs of itself, its partitions and children, and the base tables of a view. */
    const struct cJSON *underlying_relations;
    /* The underlying relations that can have children, and their total number of children. */
    const struct cJSON *parents;
    size_t child_count;
    const struct cJSON *unique_keys; /* the column names of each unique index on every row */
    const struct table *next_with_name;
    const struct resolved_prefix *first_prefix; /* of those whose `table` it is */
};

/* Embedded in the data that a higher layer attaches to a resolved prefix. */
struct private_data {
    void (*release)(struct private_data *private_data);
};

/* A configured prefix, with its table and column names resolved. */
struct resolved_prefix {
    size_t index; /* in catalog->resolved_prefixes and config->prefixes */
    const struct prefix *prefix;
    char *uncacheable_reason;  /* nullptr if its table and key columns were resolved */
    const struct table *table; /* nullptr if it does not exist */
    const struct resolved_prefix *next_of_table;
    const struct table **joins; /* those that exist */
    size_t join_count;
    const struct column *key_columns[CONFIG_MAX_KEY_COLUMNS];
    size_t key_column_count;
    uint64_t keyspace; /* a hash of the table and the key columns; the seed of row key hashes */
    /* While it stays the same, every new row key has appeared in the replication stream. */
    struct digest key_fingerprint;
    struct prefix_counters *counters;
    _Atomic(struct private_data *) private_data; /* nullptr until it is attached */
};

/* One table name in the configuration: a prefix's `table`, or one of its `joins`. */
struct configured_table {
    const struct table_name *name;
    const struct table *table; /* nullptr if it does not exist */
};

/* One of a table's underlying_relations. */
struct relation_use {
    uint32_t oid;
    const struct table *table;
};

/* The kinds of user-defined object that can shadow a name in the search path. */
enum shadowing_kind {
    SHADOWING_RELATION,
    SHADOWING_TYPE,
    SHADOWING_ROUTINE,           /* an overload of a built-in function or operator */
    SHADOWING_EXTENSION_ROUTINE, /* such an overload with an argument of an extension's type */
};

/* Whether using a name can run user-defined code. */
enum name_safety {
    NAME_UNKNOWN,
    NAME_SAFE,
    NAME_RUNS_USER_CODE,
};

struct catalog {
    atomic_uint reference_count;
    uint64_t generation; /* unique in this process */
    struct config *config;
    char *server_id;             /* SQL_SERVER_IDENTITY */
    uint64_t server_instance_id; /* LSNs are comparable only if it is equal */
    const char *database;
    const char *encoding;
    bool is_standby;
    /* A running WAL sender can miss a newly published table, so the stream must restart. */
    bool has_publication_race;
    /* What a trigger, a column default or a rule might do. */
    bool writes_may_run_ddl;
    bool writes_may_change_settings;
    struct table *tables; /* ordered by OID */
    size_t table_count;
    struct resolved_prefix *resolved_prefixes;
    size_t resolved_prefix_count;
    struct configured_table *configured_tables; /* in the order of the configuration */
    size_t configured_table_count;

    struct cJSON *json; /* the catalog query's result, which the strings above point into */
    struct relation_use *relation_uses; /* ordered by OID */
    size_t relation_use_count;
    struct map tables_by_name;
    struct map prefixes_by_name;
    struct map relations;
    struct map routines;
    struct map shadowing_names;
    char **fingerprint_parameters; /* nullptr-terminated */
};

struct catalog *catalog_retain(const struct catalog *catalog);
/* Accepts nullptr. */
void catalog_release(struct catalog *catalog);

const struct resolved_prefix *catalog_find_prefix(const struct catalog *catalog, const char *name);
/* Whether `role` is in `roles` and exists. */
bool catalog_has_role(const struct catalog *catalog, const char *role);
/* If `schema` is nullptr, any schema matches. */
const struct table *catalog_find_table(const struct catalog *catalog, const char *schema,
                                       const char *name);
const struct table *catalog_find_table_by_oid(const struct catalog *catalog, uint32_t oid);
/* Returns the first of the `*count` uses of the relation. */
const struct relation_use *catalog_find_relation_uses(const struct catalog *catalog, uint32_t oid,
                                                      size_t *count);
/* Only while the catalog is being built. kind_name is spelled as in shadowing_names.sql. */
void catalog_add_shadowing_name(struct catalog *catalog, const char *kind_name, const char *schema,
                                const char *name);
/* Only while `catalog` is being built. Copies the relations whose name is not in `excluded_names`.
 */
void catalog_copy_shadowing_relations(struct catalog *catalog, const struct catalog *source,
                                      const struct map *excluded_names);
bool catalog_has_shadowing_name(const struct catalog *catalog, enum shadowing_kind kind,
                                const char *schema, const char *name);
/* Only the enum types of cached tables' columns count. If `schema` is nullptr, any matches. */
bool catalog_has_enum(const struct catalog *catalog, const char *schema, const char *name);
bool catalog_is_enum(const struct catalog *catalog, uint32_t type_or_array);
enum name_safety catalog_get_relation_safety(const struct catalog *catalog, const char *name);
enum name_safety catalog_get_routine_safety(const struct catalog *catalog, const char *name);
bool catalog_has_row_function(const struct catalog *catalog, const char *name);

bool resolved_prefix_has_view(const struct resolved_prefix *resolved_prefix);
/* Whether neither the prefix nor its table has an uncacheable_reason. */
bool resolved_prefix_is_usable(const struct resolved_prefix *resolved_prefix);
/* Whether its entries are invalidated by the replication stream. */
bool resolved_prefix_needs_stream(const struct resolved_prefix *resolved_prefix);
bool resolved_prefix_needs_filter(const struct resolved_prefix *resolved_prefix);
/* Returns nullptr if the catalog allows its reads to be cached. */
const char *resolved_prefix_get_uncacheable_reason(const struct resolved_prefix *resolved_prefix);
/* Takes ownership of private_data. Returns what is attached, which another thread may have set. */
struct private_data *
resolved_prefix_attach_private_data(const struct resolved_prefix *resolved_prefix,
                                    struct private_data *private_data);

const struct column *table_find_column(const struct table *table, const char *name);
/* Appends a SET that restricts the search path to pg_catalog and the table's schema. */
void table_add_search_path(struct buffer *sql, const struct table *table);
bool column_is_readable(const struct column *column, const char *role);
