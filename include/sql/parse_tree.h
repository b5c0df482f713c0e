/* Parses SQL with libpg_query, and converts its JSON output to a tree of struct sql_node. */
#pragma once

#include "sql/arena.h"
#include "sql/node.h"

struct parse_tree {
    const char *sql;       /* borrowed */
    struct sql_node *root; /* a NODE_LIST of statements */
    struct arena arena;    /* holds the nodes, and what later passes attach to them */
};

/* Returns nullptr if `sql` does not parse, or exceeds cJSON's nesting limit of 1,000 levels. That
 * limit bounds every recursion over the tree. `sql` must outlive the tree. */
[[nodiscard]] struct parse_tree *parse_tree_new(const char *sql);
/* The conversion alone: `json` is libpg_query's output for `sql`. */
[[nodiscard]] struct parse_tree *parse_tree_from_json(const char *sql, const char *json);
/* Accepts nullptr. */
void parse_tree_free(struct parse_tree *tree);

/* The tree's statement if it has exactly one, of this kind; otherwise nullptr. Accepts nullptr. */
struct sql_node *parse_tree_get_statement(const struct parse_tree *tree, enum node_kind kind);
/* Accepts nullptr. */
bool parse_tree_contains(const struct parse_tree *tree, enum node_kind kind);
