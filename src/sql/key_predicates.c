#include "sql/key_predicates.h"

#include "base/memory.h"
#include "sql/determinism.h"
#include "sql/predicates.h"

struct builder {
    struct key_predicate *result;
    enum key_type column_type;
    const struct normalized_statement *lexed;
};

/* The index of the first literal at or after `offset`, or the number of literals if none is. */
static size_t find_literal(const struct normalized_statement *lexed, size_t offset)
{
    size_t low = 0;
    size_t high = lexer_count_literals(lexed);
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (lexer_get_literal_offset(lexed, middle) < offset)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static bool read_literal(const struct builder *builder, const struct sql_node *constant,
                         struct operand *operand)
{
    operand->index = find_literal(builder->lexed, constant->offset);
    if (operand->index == lexer_count_literals(builder->lexed))
        return false;
    size_t distance = lexer_get_literal_offset(builder->lexed, operand->index) - constant->offset;
    if (constant->constant.kind == CONSTANT_STRING) {
        operand->source = OPERAND_STRING;
        return distance == 0;
    }
    /* The parser folds a minus sign into the constant, which then has the offset of the sign. Two
     * signs need a distance of at least 3, since -- starts a comment. */
    operand->source = distance == 0 ? OPERAND_INTEGER : OPERAND_NEGATED;
    return constant->constant.kind == CONSTANT_INTEGER && distance <= 2 && !operand->is_array &&
           key_type_is_integer(builder->column_type);
}

/* Returns false if a cast to `type_node` could change the key. */
static bool read_cast(const struct builder *builder, const struct sql_node *type_node,
                      struct operand *operand)
{
    const struct builtin_type *type = node_get_builtin_type(type_node);
    if (!type || !key_types_are_compatible(type->key_type, builder->column_type) ||
        type_node->type.modifiers.count > 0 || type_node->type.is_array != operand->is_array)
        return false;
    /* Of two integer casts, the narrower decides which values are errors. */
    if (operand->cast == KEY_NONE || type->key_type < operand->cast)
        operand->cast = type->key_type;
    return true;
}

static bool add_operands(const struct builder *builder, struct node_list nodes,
                         struct operand defaults);

static bool add_operand(const struct builder *builder, const struct sql_node *node,
                        struct operand operand)
{
    if (node->kind == NODE_CAST) {
        if (!read_cast(builder, node->cast.type, &operand))
            return false;
        node = node->cast.value;
    }
    if (node->kind == NODE_ARRAY && operand.is_array)
        return add_operands(builder, node->elements, (struct operand){.cast = operand.cast});
    if (node->kind == NODE_PARAMETER) {
        operand.source = OPERAND_PARAMETER;
        operand.index = node->parameter_number - 1;
        if (operand.index >= UINT16_MAX)
            return false;
    } else if (node->kind != NODE_CONSTANT || !read_literal(builder, node, &operand)) {
        return false;
    }
    /* In a list of literals and parameters, a literal's size could decide a parameter's type. */
    struct key_predicate *result = builder->result;
    if (result->count > 0 &&
        (result->operands[0].source == OPERAND_PARAMETER) != (operand.source == OPERAND_PARAMETER))
        return false;
    *ARRAY_PUSH(result->operands, result->count) = operand;
    return true;
}

static bool add_operands(const struct builder *builder, struct node_list nodes,
                         struct operand defaults)
{
    for (size_t i = 0; i < nodes.count; i++)
        if (!add_operand(builder, nodes.items[i], defaults))
            return false;
    return nodes.count > 0;
}

bool key_predicate_build(struct key_predicate *result, const struct predicate *predicate,
                         enum key_type type, const struct normalized_statement *lexed)
{
    struct builder builder = {result, type, lexed};
    result->row_list_offset = predicate->row_list_offset;
    if (add_operands(&builder, predicate->values,
                     (struct operand){.is_array = predicate->is_array}))
        return true;
    key_predicate_clear(result);
    return false;
}

void key_predicate_clear(struct key_predicate *predicate)
{
    free(predicate->operands);
    *predicate = (struct key_predicate){};
}

static bool find_for_column(struct key_predicate *result, const struct predicate *predicates,
                            const struct table_reference *reference, const struct column *column,
                            const struct normalized_statement *lexed)
{
    for (const struct predicate *predicate = predicates; predicate; predicate = predicate->next)
        if (predicate->column->reference == reference && predicate->column->origin == column &&
            key_predicate_build(result, predicate, column->key_type, lexed))
            return true;
    return false;
}

bool key_predicates_find(struct key_predicate *results, const struct predicate *predicates,
                         const struct table_reference *reference,
                         const struct resolved_prefix *resolved_prefix,
                         const struct normalized_statement *lexed)
{
    for (size_t i = 0; i < resolved_prefix->key_column_count; i++) {
        if (find_for_column(&results[i], predicates, reference, resolved_prefix->key_columns[i],
                            lexed))
            continue;
        while (i > 0)
            key_predicate_clear(&results[--i]);
        return false;
    }
    return true;
}
