#include "sql/predicates.h"

struct extractor {
    struct arena *arena;
    const struct sql_node *select;
    struct predicate **tail; /* where the next predicate is linked */
};

/* Adds `predicate` for `operand`, if that is a column of a table in the query's FROM clause. */
static void add_predicate(struct extractor *extractor, const struct sql_node *operand,
                          struct predicate predicate)
{
    predicate.column = names_get_column(operand);
    const struct table_reference *reference =
        predicate.column ? predicate.column->reference : nullptr;
    if (!reference || reference->select != extractor->select)
        return;
    struct predicate *added = arena_allocate(extractor->arena, 1, sizeof *added);
    *added = predicate;
    *extractor->tail = added;
    extractor->tail = &added->next;
}

static struct node_list wrap_node(struct extractor *extractor, struct sql_node *node)
{
    struct node_list list = {arena_allocate(extractor->arena, 1, sizeof *list.items), 1};
    list.items[0] = node;
    return list;
}

/* Whether `node` is a row of exactly `width` fields. A star would shift the fields after it. */
static bool is_row_of_width(const struct sql_node *node, size_t width)
{
    if (node->kind != NODE_ROW || node->row.fields.count != width)
        return false;
    for (size_t i = 0; i < width; i++)
        if (node_is_star(node->row.fields.items[i]) ||
            node->row.fields.items[i]->kind == NODE_INDIRECTION)
            return false;
    return true;
}

/* Adds a predicate for each field of `row`, which equals one of `value_rows`. */
static void add_row_predicates(struct extractor *extractor, const struct sql_node *row,
                               struct node_list value_rows, size_t row_list_offset)
{
    size_t width = row->row.fields.count;
    if (!is_row_of_width(row, width))
        return;
    for (size_t i = 0; i < value_rows.count; i++)
        if (!is_row_of_width(value_rows.items[i], width))
            return;
    for (size_t field = 0; field < width; field++) {
        struct node_list values = {.count = value_rows.count};
        values.items = arena_allocate(extractor->arena, values.count, sizeof *values.items);
        for (size_t i = 0; i < values.count; i++)
            values.items[i] = value_rows.items[i]->row.fields.items[field];
        add_predicate(extractor, row->row.fields.items[field],
                      (struct predicate){.values = values, .row_list_offset = row_list_offset});
    }
}

static void extract_from_operation(struct extractor *extractor, const struct sql_node *node)
{
    const char *name = identifiers_get_builtin(node->operation.operator_name);
    enum operation_kind kind = node->operation.kind;
    struct sql_node *left = node->operation.left;
    struct sql_node *right = node->operation.right;
    if (!name || strcmp(name, "=") != 0 || !left)
        return;
    if (kind == OPERATION_ANY) {
        add_predicate(extractor, left,
                      (struct predicate){.values = wrap_node(extractor, right), .is_array = true});
    } else if (kind == OPERATION_IN && right->kind == NODE_LIST) {
        if (left->kind == NODE_ROW)
            add_row_predicates(extractor, left, right->elements, node->offset);
        else
            add_predicate(extractor, left, (struct predicate){.values = right->elements});
    } else if (kind == OPERATION_PLAIN && left->kind == NODE_ROW) {
        add_row_predicates(extractor, left, wrap_node(extractor, right), 0);
    } else if (kind == OPERATION_PLAIN) {
        add_predicate(extractor, left, (struct predicate){.values = wrap_node(extractor, right)});
        add_predicate(extractor, right, (struct predicate){.values = wrap_node(extractor, left)});
    }
}

static void extract_from_condition(struct extractor *extractor, const struct sql_node *condition)
{
    if (node_is(condition, NODE_OPERATION))
        extract_from_operation(extractor, condition);
    else if (node_is(condition, NODE_BOOLEAN) && condition->boolean.kind == BOOLEAN_AND)
        for (size_t i = 0; i < condition->boolean.operands.count; i++)
            extract_from_condition(extractor, condition->boolean.operands.items[i]);
}

const struct predicate *predicates_extract(struct parse_tree *tree, const struct sql_node *select)
{
    struct predicate *first = nullptr;
    struct extractor extractor = {&tree->arena, select, &first};
    extract_from_condition(&extractor, select->select.where);
    return first;
}
