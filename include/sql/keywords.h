/* Words that a supported PostgreSQL version treats as keywords, and libpg_query as names. */
#pragma once

#include "sql/parse_tree.h"

/* Whether `node` is an unquoted, unqualified name that a newer server parses differently. */
bool node_is_newer_keyword(const struct parse_tree *tree, const struct sql_node *node);
