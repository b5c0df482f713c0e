#include "sql/name_resolution.h"

#include "base/memory.h"
#include "sql/column_name.h"

#include <stdio.h>

struct resolver {
    struct name_resolution result;
    struct lookup_budget budget;
    size_t cte_count;
    table_lookup *find_table;
    void *lookup_state;
};

static void resolve_query(struct resolver *resolver, const struct scope *outer,
                          struct sql_node *query);

const struct query_column *names_get_column(const struct sql_node *node)
{
    bool is_single_column = node_is(node, NODE_COLUMN_REF) && !node_is_star(node) &&
                            node->columns && !node->columns->is_whole_row;
    return is_single_column ? &node->columns->items[0] : nullptr;
}

/* Accepts nullptr. */
static void resolve_expression(struct resolver *resolver, const struct scope *scope,
                               struct sql_node *node)
{
    if (node_is(node, NODE_COLUMN_REF))
        node->columns = scope_resolve(&resolver->budget, scope, node->column_ref);
    else if (node_is(node, NODE_SELECT))
        resolve_query(resolver, scope, node);
    else if (node)
        for (struct sql_node *child = node->first_child; child; child = child->next_sibling)
            resolve_expression(resolver, scope, child);
}

static void resolve_expressions(struct resolver *resolver, const struct scope *scope,
                                struct node_list nodes)
{
    for (size_t i = 0; i < nodes.count; i++)
        resolve_expression(resolver, scope, nodes.items[i]);
}

/* Copies a query's result columns, and renames the first ones. Accepts nullptr. */
static struct column_list *copy_result(struct resolver *resolver, const struct column_list *result,
                                       struct identifiers names, bool keeps_origins)
{
    struct column_list *copy = result ? column_list_new(&resolver->budget, result->count) : nullptr;
    for (size_t i = 0; copy && i < result->count; i++)
        copy->items[copy->count++] = (struct query_column){
            .name = i < names.count ? names.items[i] : result->items[i].name,
            .origin = keeps_origins ? result->items[i].origin : nullptr,
        };
    return copy;
}

/* ---- FROM ---- */

static struct identifiers get_column_aliases(const struct sql_node *alias)
{
    return alias ? alias->alias.column_names : (struct identifiers){};
}

/* `columns` is nullptr if they are unknown. */
static void add_range(struct resolver *resolver, struct scope *scope, const char *name,
                      const struct table_reference *reference, const struct column_list *columns)
{
    *ARRAY_PUSH(scope->ranges, scope->range_count) = (struct scope_range){
        .name = name,
        .reference = reference,
        .columns = columns ? *columns : (struct column_list){},
        .is_opaque = !columns,
    };
    resolver->result.has_opaque_range |= !columns;
}

static bool has_room_for_table(struct resolver *resolver)
{
    bool has_room = resolver->result.reference_count + resolver->cte_count < MAX_TABLE_REFERENCES;
    resolver->result.exceeds_limits |= !has_room;
    return has_room;
}

static void add_table(struct resolver *resolver, struct scope *scope, const char *name,
                      struct table_reference reference)
{
    if (!has_room_for_table(resolver))
        return;
    struct table_reference *added =
        &resolver->result.references[resolver->result.reference_count++];
    *added = reference;
    const struct table *table = resolver->find_table(resolver->lookup_state, reference.relation);
    added->table = table;
    struct identifiers aliases = get_column_aliases(reference.relation->relation.alias);
    struct column_list *columns =
        table ? column_list_new(&resolver->budget, table->column_count) : nullptr;
    for (size_t i = 0; columns && i < table->column_count; i++)
        columns->items[columns->count++] = (struct query_column){
            .name = i < aliases.count ? aliases.items[i] : table->columns[i].name,
            .origin = &table->columns[i],
            .reference = added,
        };
    add_range(resolver, scope, name, added, columns);
}

static void add_relation(struct resolver *resolver, struct scope *scope,
                         const struct sql_node *select, const struct sql_node *relation)
{
    const struct sql_node *alias = relation->relation.alias;
    const char *name = alias ? alias->alias.name : relation->relation.name;
    const struct sql_node *cte = node_find_cte(relation);
    if (cte)
        add_range(resolver, scope, name, nullptr,
                  copy_result(resolver, cte->columns, get_column_aliases(alias), true));
    else
        add_table(resolver, scope, name,
                  (struct table_reference){.relation = relation, .select = select});
}

/* A LATERAL subquery sees the ranges to its left. Any other sees only the enclosing queries. */
static void add_derived_table(struct resolver *resolver, struct scope *scope, struct sql_node *node)
{
    struct sql_node *query = node->derived_table.query;
    const struct sql_node *alias = node->derived_table.alias;
    resolve_query(resolver, node->derived_table.is_lateral ? scope : scope->outer, query);
    add_range(resolver, scope, alias ? alias->alias.name : nullptr, nullptr,
              copy_result(resolver, query->columns, get_column_aliases(alias), true));
}

/* The scope with only its ranges from index `start` up to `end`. Valid until a range is added. */
static struct scope slice_scope(const struct scope *scope, size_t start, size_t end)
{
    return (struct scope){scope->outer, start < end ? scope->ranges + start : nullptr, end - start};
}

/* Replaces each pair of USING columns by one. The join's left operand has the ranges from index
 * `start`, and its right operand those from index `middle`. */
static void merge_using_columns(struct resolver *resolver, struct scope *scope,
                                struct sql_node *join, size_t start, size_t middle)
{
    struct identifiers names = join->join.using_names;
    struct column_list *merged = column_list_new(&resolver->budget, names.count);
    struct column_list *compared = column_list_new(&resolver->budget, 2 * names.count);
    if (!merged || !compared)
        return;
    const struct scope sides[] = {slice_scope(scope, start, middle),
                                  slice_scope(scope, middle, scope->range_count)};
    for (size_t i = 0; i < names.count; i++) {
        for (size_t j = 0; j < COUNT_OF(sides); j++) {
            struct query_column *match;
            if (scope_match_column(&resolver->budget, &sides[j], names.items[i], &match) != 1)
                continue;
            match->is_merged = true;
            compared->items[compared->count++] = *match;
        }
        merged->items[merged->count++] = (struct query_column){.name = names.items[i]};
    }
    join->columns = compared->count == 2 * names.count ? compared : nullptr;

    /* A star expands the merged columns before the other columns of the join. */
    add_range(resolver, scope, nullptr, nullptr, merged);
    struct scope_range range = scope->ranges[scope->range_count - 1];
    memmove(&scope->ranges[start + 1], &scope->ranges[start],
            (scope->range_count - 1 - start) * sizeof range);
    scope->ranges[start] = range;
}

static void add_from_item(struct resolver *resolver, struct scope *scope,
                          const struct sql_node *select, struct sql_node *item);

static void add_join(struct resolver *resolver, struct scope *scope, const struct sql_node *select,
                     struct sql_node *join)
{
    size_t start = scope->range_count;
    add_from_item(resolver, scope, select, join->join.left);
    size_t middle = scope->range_count;
    add_from_item(resolver, scope, select, join->join.right);
    struct scope operands = slice_scope(scope, start, scope->range_count);
    resolve_expression(resolver, &operands, join->join.condition);
    if (join->join.using_names.count > 0)
        merge_using_columns(resolver, scope, join, start, middle);
    /* These forms hide or rename columns, which is not modelled. */
    if (join->join.is_natural || join->join.alias || join->join.using_alias)
        add_range(resolver, scope, nullptr, nullptr, nullptr);
}

static void add_from_item(struct resolver *resolver, struct scope *scope,
                          const struct sql_node *select, struct sql_node *item)
{
    if (item->kind == NODE_RELATION)
        add_relation(resolver, scope, select, item);
    else if (item->kind == NODE_DERIVED_TABLE)
        add_derived_table(resolver, scope, item);
    else if (item->kind == NODE_JOIN)
        add_join(resolver, scope, select, item);
    else
        add_range(resolver, scope, nullptr, nullptr, nullptr);
}

/* ---- Result columns ---- */

/* A star at the top of a list expands to its columns. Returns nullptr for any other expression. */
static const struct column_list *get_expansion(const struct sql_node *value)
{
    return node_is_star(value) ? value->columns : nullptr;
}

static const struct sql_node *get_item_value(const struct sql_node *item)
{
    return item->kind == NODE_TARGET ? item->target.value : item;
}

/* `items` is a resolved select list, or a row of VALUES. */
static struct column_list *list_result_columns(struct resolver *resolver, struct node_list items)
{
    size_t capacity = 0;
    for (size_t i = 0; i < items.count; i++) {
        const struct column_list *expansion = get_expansion(get_item_value(items.items[i]));
        capacity += expansion ? expansion->count : 1;
    }
    struct column_list *result = column_list_new(&resolver->budget, capacity);
    for (size_t i = 0; result && i < items.count; i++) {
        const struct sql_node *value = get_item_value(items.items[i]);
        const struct column_list *expansion = get_expansion(value);
        for (size_t j = 0; expansion && j < expansion->count; j++)
            result->items[result->count++] = expansion->items[j];
        if (expansion)
            continue;
        const char *alias = value == items.items[i] ? nullptr : items.items[i]->target.alias;
        const struct query_column *source = names_get_column(value);
        result->items[result->count++] = (struct query_column){
            .name = alias ? alias : column_name_derive(value),
            .origin = source ? source->origin : nullptr,
        };
    }
    return result;
}

static const struct column_list *list_values_columns(struct resolver *resolver,
                                                     const struct sql_node *first_row)
{
    struct column_list *result = list_result_columns(resolver, first_row->elements);
    for (size_t i = 0; result && i < result->count; i++) {
        char name[32];
        snprintf(name, sizeof name, "column%zu", i + 1);
        result->items[i] =
            (struct query_column){.name = arena_copy_string(resolver->budget.arena, name)};
    }
    return result;
}

/* ---- Queries ---- */

/* The name of an unqualified column reference; nullptr for any other expression. */
static const char *get_bare_name(const struct sql_node *node)
{
    return node->kind == NODE_COLUMN_REF && node->column_ref.count == 1 ? node->column_ref.items[0]
                                                                        : nullptr;
}

/* In ORDER BY and DISTINCT ON, a bare name means a result column if there is one of that name. */
static void resolve_sort_key(struct resolver *resolver, const struct scope *scope,
                             const struct column_list *result, struct sql_node *node)
{
    const char *name = get_bare_name(node);
    if (name && result)
        node->columns = column_list_filter(&resolver->budget, result, name);
    if (!node->columns)
        resolve_expression(resolver, scope, node);
}

/* In GROUP BY, a column of the query's own FROM clause takes precedence over a result column. */
static void resolve_group_keys(struct resolver *resolver, const struct scope *scope,
                               const struct column_list *result, struct node_list keys)
{
    for (size_t i = 0; i < keys.count; i++) {
        struct sql_node *key = keys.items[i];
        const char *name = get_bare_name(key);
        struct query_column *match;
        if (key->kind == NODE_GROUPING_SET)
            resolve_group_keys(resolver, scope, result, key->elements);
        else if (key->kind == NODE_ROW && key->row.syntax == ROW_PARENTHESES)
            resolve_group_keys(resolver, scope, result, key->row.fields);
        else if (name && !scope_is_system_column(name) &&
                 scope_match_column(&resolver->budget, scope, name, &match) == 0)
            resolve_sort_key(resolver, scope, result, key);
        else
            resolve_expression(resolver, scope, key);
    }
}

static void resolve_with(struct resolver *resolver, const struct scope *outer,
                         const struct sql_node *with)
{
    for (size_t i = 0; with && i < with->with.ctes.count && has_room_for_table(resolver); i++) {
        struct sql_node *cte = with->with.ctes.items[i];
        resolver->cte_count++;
        resolve_query(resolver, outer, cte->cte.query);
        cte->columns = copy_result(resolver, cte->cte.query->columns, cte->cte.column_names, true);
    }
}

/* The left operand names the result columns. They are known before the right operand is resolved,
 * which in a recursive WITH query refers to them. */
static void resolve_set_operation(struct resolver *resolver, const struct scope *outer,
                                  struct sql_node *query)
{
    resolve_query(resolver, outer, query->select.left);
    query->columns =
        copy_result(resolver, query->select.left->columns, (struct identifiers){}, false);
    struct sql_node *parent = query->parent;
    if (parent->kind == NODE_CTE)
        parent->columns = copy_result(resolver, query->columns, parent->cte.column_names, false);
    resolve_query(resolver, outer, query->select.right);
}

static void resolve_query(struct resolver *resolver, const struct scope *outer,
                          struct sql_node *query)
{
    if (query->kind != NODE_SELECT)
        return;
    const struct sql_select *select = &query->select;
    struct scope scope = {.outer = outer};
    resolve_with(resolver, outer, select->with);
    for (size_t i = 0; i < select->from.count; i++)
        add_from_item(resolver, &scope, query, select->from.items[i]);
    resolve_expressions(resolver, &scope, select->targets);
    resolve_expressions(resolver, &scope, select->values);

    if (select->set_operation != SET_NONE)
        resolve_set_operation(resolver, outer, query);
    else if (select->values.count > 0)
        query->columns = list_values_columns(resolver, select->values.items[0]);
    else
        query->columns = list_result_columns(resolver, select->targets);
    /* The ORDER BY of VALUES may use the result columns in expressions. */
    if (select->values.count > 0)
        add_range(resolver, &scope, "*VALUES*", nullptr, query->columns);

    resolve_expression(resolver, &scope, select->where);
    resolve_group_keys(resolver, &scope, query->columns, select->group_by);
    resolve_expression(resolver, &scope, select->having);
    resolve_expressions(resolver, &scope, select->windows);
    for (size_t i = 0; i < select->distinct_on.count; i++)
        resolve_sort_key(resolver, &scope, query->columns, select->distinct_on.items[i]);
    for (size_t i = 0; i < select->order_by.count; i++)
        resolve_sort_key(resolver, &scope, query->columns,
                         select->order_by.items[i]->sort_key.value);
    resolve_expression(resolver, &scope, select->limit);
    resolve_expression(resolver, &scope, select->offset);
    free(scope.ranges);
}

struct name_resolution names_resolve(struct parse_tree *tree, struct sql_node *select,
                                     table_lookup *find_table, void *lookup_state)
{
    struct resolver resolver = {
        .result.references =
            arena_allocate(&tree->arena, MAX_TABLE_REFERENCES, sizeof(struct table_reference)),
        .budget.arena = &tree->arena,
        .find_table = find_table,
        .lookup_state = lookup_state,
    };
    resolve_query(&resolver, nullptr, select);
    resolver.result.exceeds_limits |= lookup_budget_is_exceeded(&resolver.budget);
    return resolver.result;
}
