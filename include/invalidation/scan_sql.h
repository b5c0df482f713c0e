/*
 * The SQL of a Bloom filter scan.
 *
 * Planning a statement on a table can run its owner's code. So a scan reads each relation with a
 * plain COPY, which has no plan, and which fails on a view, a foreign table, a generated column, or
 * (as row_security is off) a table with row-level security.
 *
 * All COPY commands share one snapshot, so that a row that moves between partitions is not missed.
 * Each releases its lock before the next, so the number of partitions is not limited by the
 * server's lock table. A rewrite or TRUNCATE is not MVCC-safe, though: an older snapshot sees an
 * empty table. So the relations are listed before the snapshot and again after the last COPY, and
 * the keys are valid only if the two lists have the same version.
 */
#pragma once

#include "base/buffer.h"
#include "base/hash.h"
#include "catalog/catalog.h"
#include "postgres/libpq_connection.h"

/* A table with its partitions and inheritance children. Names are qualified and quoted. */
struct scan_relations {
    char **names; /* of those that store rows */
    size_t count;
    const char *unreadable_name; /* of one whose key columns the login may not read, or nullptr */
    size_t estimated_row_count;
    /* Changes with a rewrite, a rename, an altered key column, or the set of relations. */
    struct digest version;
};

/* The prepared statements that the connection must have. */
extern const char *const scan_sql_statements[];

/* Pass the result to scan_relations_read. It has no rows if the table has been dropped. */
void scan_relations_query(struct libpq_connection *connection,
                          const struct resolved_prefix *resolved_prefix,
                          libpq_result_callback *on_result);
struct scan_relations scan_relations_read(const PGresult *result);
/* Frees the memory and zeroes the struct. */
void scan_relations_clear(struct scan_relations *relations);

/* Appends a batch of COPY commands in text format, from the relation at first_index, and returns
 * the index after its last. The first batch begins the transaction, and the last commits it. */
size_t scan_sql_add_copies(struct buffer *sql, const struct scan_relations *relations,
                           size_t first_index, const struct resolved_prefix *resolved_prefix);
