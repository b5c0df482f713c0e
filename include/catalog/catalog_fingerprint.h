/*
 * Finds out which parts of a catalog have changed in PostgreSQL, at a small fraction of the cost of
 * reading them. A `selection` has one element for each of catalog->configured_tables, and nullptr
 * selects all of them.
 */
#pragma once

#include "catalog/catalog.h"

#include <libpq-fe.h>

/* Indexes of the parameters of catalog_fingerprint_sql, which fingerprint.sql describes. */
enum {
    CATALOG_PARAMETER_RELATION_OIDS,
    CATALOG_PARAMETER_COLUMN_RELATION_OIDS,
    CATALOG_PARAMETER_RELATION_NAMES,
    CATALOG_PARAMETER_PARENT_OIDS,
    CATALOG_PARAMETER_TYPE_OIDS,
    CATALOG_PARAMETER_ENUM_NAMES,
    CATALOG_PARAMETER_FUNCTION_NAMES,
    CATALOG_FINGERPRINT_PARAMETER_COUNT,
};

/* The caller supplies this last parameter. */
constexpr int CATALOG_PARAMETER_KNOWN_DIGEST = CATALOG_FINGERPRINT_PARAMETER_COUNT;

/* Of its one result row. */
enum {
    FINGERPRINT_COLUMN_DIGEST,
    FINGERPRINT_COLUMN_SHARED_VERSION,
    FINGERPRINT_COLUMN_NAMES,
    FINGERPRINT_COLUMN_RELATIONS,
    FINGERPRINT_COLUMN_COLUMNS,
    FINGERPRINT_COLUMN_CHILDREN,
    FINGERPRINT_COLUMN_TYPES,
    FINGERPRINT_COLUMN_DATABASE_VERSION,
    FINGERPRINT_COLUMN_COUNT,
};

extern const char catalog_fingerprint_sql[];

/* The caller frees each of `values`. */
void catalog_build_fingerprint_parameters(const struct catalog *catalog, const bool *selection,
                                          char *values[CATALOG_FINGERPRINT_PARAMETER_COUNT]);
/* The parameters for all tables. The strings belong to `catalog`. */
void catalog_get_fingerprint_parameters(const struct catalog *catalog,
                                        const char *values[CATALOG_FINGERPRINT_PARAMETER_COUNT]);
/* Sets the selected elements of `versions` to values that change whenever their table's definition
 * might. `result` has the records of at least those tables. */
void catalog_compute_table_versions(const struct catalog *catalog, const bool *selection,
                                    const PGresult *result, uint64_t *versions);

static inline bool catalog_is_selected(const bool *selection, size_t index)
{
    return !selection || selection[index];
}
