#include "sql/analyzer.h"

#include "sql/determinism.h"
#include "sql/keywords.h"

static enum relay_reason check_node_syntax(const struct parse_tree *tree,
                                           const struct sql_node *node)
{
    switch (node->kind) {
    case NODE_UNSUPPORTED:
        return RELAY_NOT_UNDERSTOOD;
    case NODE_UNCACHEABLE:
    case NODE_WRITE:
    case NODE_INTO:
        return RELAY_UNSTEADY;
    case NODE_JOIN:
        return node->join.is_natural || node->join.alias || node->join.using_alias
                   ? RELAY_NOT_UNDERSTOOD
                   : RELAY_NONE;
    default:
        return node_is_newer_keyword(tree, node) ? RELAY_NOT_UNDERSTOOD : RELAY_NONE;
    }
}

static enum relay_reason check_syntax(const struct parse_tree *tree, const struct sql_node *select)
{
    NODE_FOR_EACH (node, select) {
        enum relay_reason reason = check_node_syntax(tree, node);
        if (reason != RELAY_NONE)
            return reason;
    }
    return RELAY_NONE;
}

static const struct table *find_table(void *state, const struct sql_node *relation)
{
    struct search_path *path = state;
    const char *name = relation->relation.name;
    const char *schema = relation->relation.schema;
    if (!schema)
        schema = search_path_resolve(path, SHADOWING_RELATION, name, relation->offset);
    return schema ? catalog_find_table(path->catalog, schema, name) : nullptr;
}

static bool has_readable_column(const struct table *table, const char *role)
{
    for (size_t i = 0; i < table->column_count; i++)
        if (column_is_readable(&table->columns[i], role))
            return true;
    return false;
}

static enum relay_reason check_tables(const struct name_resolution *names, const char *role)
{
    for (size_t i = 0; i < names->reference_count; i++) {
        const struct table *table = names->references[i].table;
        if (!table || table->uncacheable_reason)
            return table ? RELAY_TABLE : RELAY_NO_PREFIX;
    }
    if (names->exceeds_limits)
        return RELAY_OVERSIZED;
    if (names->reference_count == 0)
        return RELAY_NO_PREFIX;
    if (names->has_opaque_range)
        return RELAY_NOT_UNDERSTOOD;
    for (size_t i = 0; i < names->reference_count; i++)
        if (!has_readable_column(names->references[i].table, role))
            return RELAY_ROLE;
    return RELAY_NONE;
}

/* Whether ORDER BY applies a named operator to a result column that it gives by position. Every
 * integer is 1 in normalized SQL, so that may be any result column. */
static bool sorts_position_by_operator(const struct sql_node *select)
{
    for (size_t i = 0; i < select->select.order_by.count; i++) {
        const struct sql_node *key = select->select.order_by.items[i];
        if (key->sort_key.operator_name.count > 0 && node_is(key->sort_key.value, NODE_CONSTANT))
            return true;
    }
    return false;
}

/* Whether the node is by itself an item of the select list of `select`. */
static bool is_result_column(const struct sql_node *node, const struct sql_node *select)
{
    return node->parent->kind == NODE_TARGET && node->parent->parent == select &&
           !node->columns->is_whole_row;
}

/* PostgreSQL checks the load's privileges too. But a role membership or superuser attribute that is
 * granted and revoked between two catalog polls leaves no trace in the catalog, so nothing would
 * invalidate an entry that was loaded with it. */
static enum relay_reason check_columns(const struct column_list *columns, const char *role,
                                       bool is_only_returned)
{
    for (size_t i = 0; i < columns->count; i++) {
        const struct column *column = columns->items[i].origin;
        if (!column)
            continue;
        if (!column_is_readable(column, role))
            return RELAY_ROLE;
        if (column->class == COLUMN_UNSUPPORTED ||
            (column->class == COLUMN_OUTPUT_ONLY && !is_only_returned))
            return RELAY_COLUMN;
    }
    return RELAY_NONE;
}

static bool reads_columns(const struct sql_node *node)
{
    return node->kind == NODE_COLUMN_REF ||
           (node->kind == NODE_JOIN && node->join.using_names.count > 0);
}

static enum relay_reason check_expressions(const struct sql_node *select, struct search_path *path)
{
    bool has_sort_operator = sorts_position_by_operator(select);
    NODE_FOR_EACH (node, select) {
        if (!node_is_deterministic(node, path))
            return RELAY_UNSTEADY;
        if (!reads_columns(node))
            continue;
        /* To the server, an unresolved name may be a keyword, a system column or a call. */
        if (!node->columns)
            return RELAY_COLUMN;
        enum relay_reason reason =
            check_columns(node->columns, path->context->role,
                          !has_sort_operator && is_result_column(node, select));
        if (reason != RELAY_NONE)
            return reason;
    }
    return RELAY_NONE;
}

static bool is_aggregate_call(const struct sql_node *node)
{
    return node->kind == NODE_FUNCTION &&
           (node->function.has_within_group || node_get_function_class(node) == FUNCTION_AGGREGATE);
}

/* An aggregate in a subquery counts, since it belongs to the outer query if its arguments do. */
static bool may_synthesize_row(const struct sql_node *select)
{
    bool has_aggregate = select->select.having != nullptr;
    NODE_FOR_EACH (node, select) {
        if (node->kind == NODE_GROUPING_SET)
            return true;
        has_aggregate |= is_aggregate_call(node);
    }
    return has_aggregate && select->select.group_by.count == 0;
}

struct analysis analyze_select(struct parse_tree *tree, struct sql_node *select,
                               const struct session_context *context, const struct catalog *catalog)
{
    struct analysis analysis = {
        .reason = check_syntax(tree, select),
        .search_path = {.catalog = catalog, .context = context},
        .may_synthesize_row = may_synthesize_row(select),
    };
    if (analysis.reason != RELAY_NONE)
        return analysis;
    analysis.names = names_resolve(tree, select, find_table, &analysis.search_path);
    analysis.reason = check_tables(&analysis.names, context->role);
    if (analysis.reason == RELAY_NONE)
        analysis.reason = check_expressions(select, &analysis.search_path);
    return analysis;
}

void analysis_free(struct analysis *analysis)
{
    search_path_free(&analysis->search_path);
}
