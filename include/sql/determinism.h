/* Checks the functions, operators, casts and collations that an expression uses. */
#pragma once

#include "sql/node.h"
#include "sql/search_path.h"

/* Whether `node`, apart from its children, depends only on its operands and the session context,
 * and means the same on a load's search path. Its names must have been resolved. Records the
 * qualifier of an enum type in `path`. */
bool node_is_deterministic(const struct sql_node *node, struct search_path *path);
/* FUNCTION_UNKNOWN unless the NODE_FUNCTION names a deterministic built-in function. */
enum function_class node_get_function_class(const struct sql_node *call);
/* The built-in type that a NODE_TYPE names, or nullptr. */
const struct builtin_type *node_get_builtin_type(const struct sql_node *type);
