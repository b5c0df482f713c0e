#include "sql/column_name.h"

#include "sql/scope.h"

struct candidate {
    const char *name; /* nullptr if the expression suggests none */
    bool is_weak;     /* an enclosing cast or CASE replaces it */
};

static const char *get_subquery_name(const struct sql_node *node)
{
    const struct column_list *columns = node->subquery.query->columns;
    switch (node->subquery.kind) {
    case SUBQUERY_EXISTS:
        return "exists";
    case SUBQUERY_ARRAY:
        return "array";
    case SUBQUERY_SCALAR:
        return columns && columns->count > 0 ? columns->items[0].name : nullptr;
    default:
        return nullptr;
    }
}

static const char *get_own_name(const struct sql_node *node)
{
    switch (node->kind) {
    case NODE_COLUMN_REF:
        return identifiers_get_from_end(node->column_ref, node_is_star(node) ? 1 : 0);
    case NODE_FUNCTION:
        return identifiers_get_from_end(node->function.name, 0);
    case NODE_OPERATION:
        return node->operation.kind == OPERATION_NULLIF ? "nullif" : nullptr;
    case NODE_SUBQUERY:
        return get_subquery_name(node);
    case NODE_MIN_MAX:
        return node->min_max == MIN_MAX_GREATEST ? "greatest" : "least";
    case NODE_COALESCE:
        return "coalesce";
    case NODE_ARRAY:
        return "array";
    case NODE_ROW:
        return "row";
    default:
        return nullptr;
    }
}

static struct candidate apply_default(struct candidate inner, const char *default_name)
{
    return inner.name && !inner.is_weak ? inner : (struct candidate){default_name, true};
}

static struct candidate find_candidate(const struct sql_node *node)
{
    if (!node)
        return (struct candidate){};
    switch (node->kind) {
    case NODE_CAST:
        return apply_default(find_candidate(node->cast.value),
                             identifiers_get_from_end(node->cast.type->type.name, 0));
    case NODE_CASE:
        return apply_default(find_candidate(node->case_expression.else_value), "case");
    case NODE_COLLATE:
        return find_candidate(node->collate.value);
    case NODE_INDIRECTION:
        for (size_t i = node->indirection.steps.count; i > 0; i--)
            if (node->indirection.steps.items[i - 1]->kind == NODE_IDENTIFIER)
                return (struct candidate){.name = node->indirection.steps.items[i - 1]->identifier};
        return find_candidate(node->indirection.value);
    default:
        return (struct candidate){.name = get_own_name(node)};
    }
}

const char *column_name_derive(const struct sql_node *expression)
{
    const char *name = find_candidate(expression).name;
    return name ? name : "?column?";
}
