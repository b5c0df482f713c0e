/* Extracts the equality predicates from the top-level AND of a query's WHERE clause. */
#pragma once

#include "sql/name_resolution.h"

/* Every row that satisfies WHERE has `column` equal to one of `values`. */
struct predicate {
    const struct query_column *column; /* of a table in the query's own FROM clause */
    struct node_list values;           /* any expressions */
    bool is_array;                     /* `values` is the one array of = ANY */
    /* For (a, b) IN ((1, 2), (3, 4)), the offset of IN. Predicates with the same nonzero offset
     * have their values in corresponding order. */
    size_t row_list_offset;
    struct predicate *next;
};

/* Returns a linked list in the order of the text, allocated in the tree's arena. The names of
 * `select` must have been resolved. */
const struct predicate *predicates_extract(struct parse_tree *tree, const struct sql_node *select);
