#include "sql/determinism.h"

#include "base/string_set.h"
#include "sql/name_resolution.h"

enum function_class node_get_function_class(const struct sql_node *call)
{
    const char *name = identifiers_get_builtin(call->function.name);
    return name ? builtin_classify_function(name) : FUNCTION_UNKNOWN;
}

const struct builtin_type *node_get_builtin_type(const struct sql_node *type)
{
    const char *name = identifiers_get_builtin(type->type.name);
    return name ? builtin_find_type_by_name(name) : nullptr;
}

static bool is_builtin_operator(const struct search_path *path, struct identifiers operator_name)
{
    const char *name = identifiers_get_builtin(operator_name);
    /* Text search reads its configuration from a setting and from the catalog. */
    return name && strncmp(name, "@@", 2) != 0 && !search_path_has_overload(path, name);
}

/* An untyped first argument fits an extension's overload too, which a load does not see: with
 * hstore, '{}' ? 'a' is ambiguous. Operators of text are exempt, since PostgreSQL prefers text. */
static bool may_match_extension_overload(const struct search_path *path, const char *name,
                                         const struct sql_node *first_argument)
{
    bool is_untyped = first_argument->kind == NODE_PARAMETER ||
                      (first_argument->kind == NODE_CONSTANT &&
                       (first_argument->constant.kind == CONSTANT_STRING ||
                        first_argument->constant.kind == CONSTANT_NULL));
    return is_untyped &&
           !string_set_contains(" = <> < <= > >= || ~ ~* !~ !~* ~~ ~~* !~~ !~~* ", name) &&
           search_path_has_extension_overload(path, name);
}

static bool is_null_constant(const struct sql_node *node)
{
    return node_is(node, NODE_CONSTANT) && node->constant.kind == CONSTANT_NULL;
}

static bool is_deterministic_operation(const struct sql_node *node, const struct search_path *path)
{
    /* transform_null_equals decides at Parse what a comparison with NULL means. */
    if (is_null_constant(node->operation.left) || is_null_constant(node->operation.right))
        return false;
    switch (node->operation.kind) {
    case OPERATION_BETWEEN:
    case OPERATION_BETWEEN_SYMMETRIC:
        return !search_path_has_overload(path, ">=") && !search_path_has_overload(path, "<=");
    case OPERATION_NOT_BETWEEN:
    case OPERATION_NOT_BETWEEN_SYMMETRIC:
        return !search_path_has_overload(path, "<") && !search_path_has_overload(path, ">");
    default:
        return is_builtin_operator(path, node->operation.operator_name) &&
               !may_match_extension_overload(
                   path, identifiers_get_builtin(node->operation.operator_name),
                   node->operation.left ? node->operation.left : node->operation.right);
    }
}

/* Whether the expression is a date or a timestamp. Text in its place could contain 'now'. */
static bool is_date_or_timestamp(const struct sql_node *node)
{
    if (node->kind == NODE_CAST)
        return string_set_contains(" date timestamp timestamptz ",
                                   identifiers_get_builtin(node->cast.type->type.name));
    if (node->kind == NODE_FUNCTION)
        return string_set_contains(" date timezone date_trunc ",
                                   identifiers_get_builtin(node->function.name));
    const struct query_column *column = names_get_column(node);
    return column && column->origin && column->origin->class == COLUMN_TIME;
}

static bool is_deterministic_call(const struct sql_node *call, const struct search_path *path)
{
    enum function_class class = node_get_function_class(call);
    struct node_list arguments = call->function.arguments;
    if (class == FUNCTION_DETERMINISTIC_ON_TIMESTAMP &&
        (arguments.count == 0 || !is_date_or_timestamp(arguments.items[arguments.count - 1])))
        return false;
    const char *name = identifiers_get_builtin(call->function.name);
    return class != FUNCTION_UNKNOWN && !search_path_has_overload(path, name) &&
           (arguments.count == 0 || !may_match_extension_overload(path, name, arguments.items[0]));
}

/* Literals and parameters are searched for words such as 'now' before a load. Rows cannot be. */
static bool is_client_value(const struct sql_node *node)
{
    if (node->kind != NODE_ARRAY)
        return node->kind == NODE_CONSTANT || node->kind == NODE_PARAMETER;
    for (size_t i = 0; i < node->elements.count; i++)
        if (!is_client_value(node->elements.items[i]))
            return false;
    return true;
}

static bool is_known_enum(const struct sql_node *type, struct search_path *path)
{
    const char *name = identifiers_get_from_end(type->type.name, 0);
    const char *schema = identifiers_get_from_end(type->type.name, 1);
    if (!schema)
        schema = search_path_resolve(path, SHADOWING_TYPE, name, type->offset);
    return schema && catalog_has_enum(path->catalog, schema, name);
}

static bool is_deterministic_cast(const struct sql_node *cast, struct search_path *path)
{
    const struct builtin_type *type = node_get_builtin_type(cast->cast.type);
    if (!type)
        return is_known_enum(cast->cast.type, path);
    return !search_path_has_temporary(path, type->name) &&
           (!type->reads_clock || is_client_value(cast->cast.value) ||
            is_date_or_timestamp(cast->cast.value));
}

/* A field selection (x).f may be a call of f(x). */
static bool has_only_subscripts(const struct sql_node *node)
{
    for (size_t i = 0; i < node->indirection.steps.count; i++)
        if (node->indirection.steps.items[i]->kind != NODE_SUBSCRIPT)
            return false;
    return true;
}

/* IN (SELECT ...), CASE x WHEN and JOIN ... USING look up the operator = without naming it. */
static bool uses_implicit_equality(const struct sql_node *node)
{
    return (node->kind == NODE_SUBQUERY && node->subquery.kind == SUBQUERY_ANY &&
            node->subquery.operator_name.count == 0) ||
           (node->kind == NODE_CASE && node->case_expression.operand) ||
           (node->kind == NODE_JOIN && node->join.using_names.count > 0);
}

bool node_is_deterministic(const struct sql_node *node, struct search_path *path)
{
    if (uses_implicit_equality(node))
        return !search_path_has_overload(path, "=");
    switch (node->kind) {
    case NODE_OPERATION:
        return is_deterministic_operation(node, path);
    case NODE_FUNCTION:
        return is_deterministic_call(node, path);
    case NODE_CAST:
        return is_deterministic_cast(node, path);
    case NODE_INDIRECTION:
        return has_only_subscripts(node);
    case NODE_SUBQUERY:
        return node->subquery.operator_name.count == 0 ||
               is_builtin_operator(path, node->subquery.operator_name);
    case NODE_SORT_KEY:
        return node->sort_key.operator_name.count == 0 ||
               is_builtin_operator(path, node->sort_key.operator_name);
    case NODE_COLLATE:
        /* Changes to user-defined collations are not tracked. An unqualified name is either found
         * in pg_catalog, which is first on the client's path too, or makes the load fail. */
        return identifiers_get_builtin(node->collate.name) != nullptr;
    default:
        return true;
    }
}
