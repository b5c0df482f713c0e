/* The FROM items that are visible at one point of a query, and PostgreSQL's rules for lookups. */
#pragma once

#include "catalog/catalog.h"
#include "sql/arena.h"
#include "sql/node.h"

/* One occurrence of a table or a view in a FROM clause. */
struct table_reference {
    const struct sql_node *relation;
    const struct sql_node *select; /* whose FROM clause contains it */
    const struct table *table;     /* nullptr if the catalog does not describe it */
};

/* A column of a FROM item, or of a query's result. */
struct query_column {
    const char *name; /* after aliases */
    /* The table column whose values it has, also through subqueries. nullptr if it is computed. */
    const struct column *origin;
    /* nullptr unless the FROM item is the table itself. */
    const struct table_reference *reference;
    /* Replaced by the column that USING makes of it, so that only a qualified name finds it. */
    bool is_merged;
};

struct column_list {
    struct query_column *items;
    size_t count;
    bool is_whole_row; /* they are the fields of one composite value, as in SELECT t FROM t */
};

/* A FROM item that is not a join, or the merged columns of a join with USING. */
struct scope_range {
    const char *name;                        /* nullptr for merged columns */
    const struct table_reference *reference; /* nullptr unless it is a table */
    struct column_list columns;
    bool is_opaque; /* its columns are unknown */
};

struct scope {
    const struct scope *outer;  /* of the enclosing query */
    struct scope_range *ranges; /* in the order in which a star expands them */
    size_t range_count;
};

/* Shared by all lookups of one statement, to bound their memory and time. */
struct lookup_budget {
    struct arena *arena;
    size_t column_count;
    size_t comparison_count;
};

bool lookup_budget_is_exceeded(const struct lookup_budget *budget);
/* Returns an empty list with room for `capacity` columns, or nullptr if that exceeds the budget. */
struct column_list *column_list_new(struct lookup_budget *budget, size_t capacity);
/* The columns of `list` that have this name, or nullptr if there is none. */
const struct column_list *column_list_filter(struct lookup_budget *budget,
                                             const struct column_list *list, const char *name);

/* Returns how many columns of the scope's own ranges an unqualified `name` matches, and sets
 * `*match` to one of them. */
size_t scope_match_column(struct lookup_budget *budget, const struct scope *scope, const char *name,
                          struct query_column **match);
/* Accepts nullptr. */
bool scope_is_system_column(const char *name);
/* The columns that a column reference reads: one, or several for a star or a whole row. nullptr if
 * `name` is undefined, ambiguous or a system column. */
const struct column_list *scope_resolve(struct lookup_budget *budget, const struct scope *scope,
                                        struct identifiers name);
