/* The queries that read PostgreSQL's catalog, and the parser of their result. */
#pragma once

#include "catalog/catalog.h"
#include "catalog/catalog_fingerprint.h"
#include "config/config.h"

/* The settings for both queries. Compiling the catalog query takes seconds, and a sequential scan
 * compares each row with every element of an array parameter. */
#define CATALOG_QUERY_SETTINGS                                                                     \
    "SET jit = off; SET enable_seqscan = off; SET max_parallel_workers_per_gather = 0"

/* Returns one JSON value. */
extern const char catalog_query_sql[];

/* Returns the JSON parameter of catalog_query_sql. The caller frees it. */
[[nodiscard]] char *catalog_build_query_parameter(const struct config *config);
/* Appends the prefix's table and then its joins to the JSON array `tables`. */
void catalog_add_table_names(struct cJSON *tables, const struct prefix *prefix);
void catalog_add_name_array(struct cJSON *object, const char *member, const struct names *names);

/* `result` is that of catalog_query_sql. Returns nullptr if it is not JSON. */
struct catalog *catalog_new(struct config *config, const char *server_id, const char *result);

/* The same two steps, to read only the selected tables of `base` again (catalog_fingerprint.h). The
 * new catalog shares the others with `base`. All that is not specific to a table is read too. */
[[nodiscard]] char *catalog_build_update_parameter(const struct catalog *base,
                                                   const bool *selection);
struct catalog *catalog_new_update(const struct catalog *base, const bool *selection,
                                   const char *result);
