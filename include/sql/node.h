/*
 * The nodes of a parse tree. A node's children are all the nodes directly below it, so a traversal
 * needs no knowledge of node kinds. The members of the union point to those children that have a
 * meaning for the analysis; an absent clause is nullptr or an empty list.
 */
#pragma once

#include <stddef.h>

enum node_kind {
    /* A node type, field or enum value that the converter does not know. It has no children. */
    NODE_UNSUPPORTED,
    /* Known syntax that is never cached and has no effects besides those of its children, such as
     * FOR UPDATE, CURRENT_DATE or a function in FROM. */
    NODE_UNCACHEABLE,

    NODE_SELECT,
    NODE_WRITE, /* INSERT, UPDATE, DELETE or MERGE */
    NODE_COPY,
    NODE_SET, /* SET, RESET or DISCARD */
    NODE_TRANSACTION,
    NODE_UTILITY, /* a statement with no effects besides those of its children, such as EXPLAIN */

    NODE_WITH,
    NODE_CTE,
    NODE_TARGET, /* an item of a select list */
    NODE_INTO,
    NODE_RELATION,
    NODE_DERIVED_TABLE, /* a subquery in FROM */
    NODE_JOIN,
    NODE_ALIAS,
    NODE_GROUPING_SET,
    NODE_WINDOW,
    NODE_SORT_KEY,
    NODE_OPTION,
    NODE_TYPE,
    NODE_IDENTIFIER,
    NODE_LIST,

    NODE_COLUMN_REF,
    NODE_CONSTANT,
    NODE_PARAMETER,
    NODE_OPERATION,
    NODE_BOOLEAN, /* AND, OR or NOT */
    NODE_TEST,    /* IS NULL, IS TRUE and their variants */
    NODE_FUNCTION,
    NODE_CAST,
    NODE_COLLATE,
    NODE_CASE,
    NODE_WHEN,
    NODE_COALESCE,
    NODE_MIN_MAX,
    NODE_SUBQUERY, /* in an expression */
    NODE_ARRAY,
    NODE_ROW,
    NODE_INDIRECTION, /* subscripts and field selections */
    NODE_SUBSCRIPT,
};

enum set_operation : int {
    SET_NONE,
    SET_UNION,
    SET_INTERSECT,
    SET_EXCEPT
};
enum join_kind : int {
    JOIN_INNER,
    JOIN_LEFT,
    JOIN_RIGHT,
    JOIN_FULL
};
enum boolean_kind : int {
    BOOLEAN_AND,
    BOOLEAN_OR,
    BOOLEAN_NOT
};
enum min_max_kind : int {
    MIN_MAX_GREATEST,
    MIN_MAX_LEAST
};
enum row_syntax : int {
    ROW_KEYWORD,
    ROW_PARENTHESES
};

enum constant_kind : int {
    CONSTANT_NULL,
    CONSTANT_INTEGER,
    CONSTANT_DECIMAL,
    CONSTANT_STRING,
    CONSTANT_BIT_STRING,
    CONSTANT_BOOLEAN,
};

enum operation_kind : int {
    OPERATION_PLAIN,
    OPERATION_ANY,
    OPERATION_ALL,
    OPERATION_IN, /* the operator is <> for NOT IN */
    OPERATION_DISTINCT,
    OPERATION_NOT_DISTINCT,
    OPERATION_NULLIF,
    OPERATION_LIKE,
    OPERATION_ILIKE,
    OPERATION_SIMILAR,
    OPERATION_BETWEEN,
    OPERATION_NOT_BETWEEN,
    OPERATION_BETWEEN_SYMMETRIC,
    OPERATION_NOT_BETWEEN_SYMMETRIC,
};

enum subquery_kind : int {
    SUBQUERY_SCALAR,
    SUBQUERY_EXISTS,
    SUBQUERY_ANY, /* IN if it has no operator */
    SUBQUERY_ALL,
    SUBQUERY_ARRAY,
};

enum transaction_kind : int {
    TRANSACTION_KIND_BEGIN,
    TRANSACTION_KIND_START,
    TRANSACTION_KIND_COMMIT,
    TRANSACTION_KIND_ROLLBACK,
    TRANSACTION_KIND_SAVEPOINT,
    TRANSACTION_KIND_RELEASE,
    TRANSACTION_KIND_ROLLBACK_TO,
    TRANSACTION_KIND_PREPARE,
    TRANSACTION_KIND_COMMIT_PREPARED,
    TRANSACTION_KIND_ROLLBACK_PREPARED,
};

/* The parts of a dotted name, or a list of column names. A star is nullptr. */
struct identifiers {
    const char **items;
    size_t count;
};

struct node_list {
    struct sql_node **items;
    size_t count;
};

struct sql_select {
    struct sql_node *with;
    struct node_list targets;
    struct node_list values; /* a NODE_LIST for each row of VALUES */
    struct node_list from;
    struct sql_node *where;
    struct node_list group_by;
    struct sql_node *having;
    struct node_list windows;
    bool is_distinct;
    struct node_list distinct_on;
    struct node_list order_by;
    struct sql_node *limit;
    struct sql_node *offset;
    enum set_operation set_operation;
    struct sql_node *left; /* the operands of set_operation */
    struct sql_node *right;
};

struct sql_node {
    enum node_kind kind;
    size_t offset; /* in the SQL text, where the parser reports one */
    struct sql_node *parent;
    struct sql_node *first_child;
    struct sql_node *next_sibling;
    /* Set by names_resolve: see sql/name_resolution.h. */
    const struct column_list *columns;

    union {
        struct sql_select select;
        struct {
            struct sql_node *with;
            struct sql_node *relation; /* nullptr for COPY of a query */
            bool is_copy_from;
        } write; /* NODE_WRITE and NODE_COPY */
        struct {
            enum transaction_kind kind;
            struct node_list options;
            bool is_chained;
        } transaction;

        struct {
            struct node_list ctes;
            bool is_recursive;
        } with;
        struct {
            const char *name;
            struct identifiers column_names;
            struct sql_node *query;
        } cte;
        struct {
            const char *alias;
            struct sql_node *value;
        } target;
        struct {
            const char *schema;
            const char *name;
            struct sql_node *alias;
        } relation;
        struct {
            struct sql_node *query;
            struct sql_node *alias;
            bool is_lateral;
        } derived_table;
        struct {
            enum join_kind kind;
            bool is_natural;
            struct sql_node *left;
            struct sql_node *right;
            struct sql_node *condition;
            struct identifiers using_names;
            struct sql_node *using_alias;
            struct sql_node *alias;
        } join;
        struct {
            const char *name;
            struct identifiers column_names;
        } alias;
        struct {
            struct sql_node *value;
            struct identifiers operator_name; /* of USING */
        } sort_key;
        struct {
            struct sql_node *value;
        } option;
        struct {
            struct identifiers name;
            struct node_list modifiers;
            bool is_array;
        } type;
        const char *identifier;
        struct node_list elements; /* NODE_LIST, NODE_ARRAY and NODE_GROUPING_SET */

        struct identifiers column_ref;
        struct {
            enum constant_kind kind;
            const char *string; /* of CONSTANT_STRING */
        } constant;
        size_t parameter_number; /* 1 for $1 */
        struct {
            enum operation_kind kind;
            struct identifiers operator_name;
            struct sql_node *left; /* nullptr for a prefix operator */
            struct sql_node *right;
        } operation;
        struct {
            enum boolean_kind kind;
            struct node_list operands;
        } boolean;
        struct {
            struct identifiers name;
            struct node_list arguments;
            bool has_within_group;
            struct sql_node *window;
        } function;
        struct {
            struct sql_node *value;
            struct sql_node *type;
        } cast;
        struct {
            struct sql_node *value;
            struct identifiers name;
        } collate;
        struct {
            struct sql_node *operand; /* x in CASE x WHEN ... */
            struct sql_node *else_value;
        } case_expression;
        enum min_max_kind min_max;
        struct {
            enum subquery_kind kind;
            struct identifiers operator_name;
            struct sql_node *query;
        } subquery;
        struct {
            enum row_syntax syntax;
            struct node_list fields;
        } row;
        struct {
            struct sql_node *value;
            struct node_list steps;
        } indirection;
    };
};

/* Loops over `root`, which may be nullptr, and its descendants, parents first. */
// NOLINTBEGIN(bugprone-macro-parentheses): `node` is a declarator
#define NODE_FOR_EACH(node, root)                                                                  \
    for (const struct sql_node *node = (root); node; node = node_get_next(node, (root)))
// NOLINTEND(bugprone-macro-parentheses)

/* The successor of `node` in a pre-order traversal of `root`, or nullptr. */
const struct sql_node *node_get_next(const struct sql_node *node, const struct sql_node *root);
/* The WITH query that a NODE_RELATION names, or nullptr if it names a table or a view. */
const struct sql_node *node_find_cte(const struct sql_node *relation);

/* The part of `name` at `index`, counted from the end. Returns nullptr for a star, or beyond the
 * first part. */
const char *identifiers_get_from_end(struct identifiers name, size_t index);
/* The last part of a name that is unqualified or in pg_catalog; otherwise nullptr. */
const char *identifiers_get_builtin(struct identifiers name);

/* Accepts nullptr. */
static inline bool node_is(const struct sql_node *node, enum node_kind kind)
{
    return node && node->kind == kind;
}

static inline bool node_is_star(const struct sql_node *node)
{
    return node_is(node, NODE_COLUMN_REF) && !identifiers_get_from_end(node->column_ref, 0);
}
