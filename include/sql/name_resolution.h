/*
 * Resolves the table and column names of a SELECT by scope, as PostgreSQL does. It sets `columns`
 * in these nodes, and leaves it nullptr where a name does not resolve:
 *
 *   NODE_COLUMN_REF         the columns that it reads
 *   NODE_JOIN with USING    the columns that it compares: left and right for each name
 *   NODE_SELECT, NODE_CTE   the result columns
 */
#pragma once

#include "sql/parse_tree.h"
#include "sql/scope.h"

/* Counts table references and WITH queries together. */
constexpr size_t MAX_TABLE_REFERENCES = 100;

/* Returns the table that a NODE_RELATION names, or nullptr if the catalog does not describe it. */
typedef const struct table *table_lookup(void *state, const struct sql_node *relation);

struct name_resolution {
    /* Allocated in the tree's arena. A query's FROM clause precedes its other subqueries. */
    struct table_reference *references;
    size_t reference_count;
    bool has_opaque_range; /* a FROM item has unknown columns, so names may be resolved wrongly */
    bool exceeds_limits;   /* so the resolution is incomplete */
};

struct name_resolution names_resolve(struct parse_tree *tree, struct sql_node *select,
                                     table_lookup *find_table, void *lookup_state);
/* The column that `node` reads, if it is a resolved reference to a single column; else nullptr. */
const struct query_column *names_get_column(const struct sql_node *node);
