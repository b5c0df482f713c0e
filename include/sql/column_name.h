/* The names that PostgreSQL gives to result columns without an alias (its FigureColname). */
#pragma once

#include "sql/node.h"

/* The subqueries of `expression` must have been resolved. The result lives as long as the tree. */
const char *column_name_derive(const struct sql_node *expression);
