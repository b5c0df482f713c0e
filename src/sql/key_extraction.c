#include "sql/key_extraction.h"

#include "protocol/messages.h"
#include "sql/lexer.h"

#include <strings.h>

/* Limits the total size of the composite keys that one statement's values combine into. */
static constexpr size_t MAX_COMBINED_SIZE = 16 << 20;

/* Reads one key column's values into keys->parts. */
struct column_reader {
    struct row_keys *keys;
    const struct cache_plan *plan;
    const struct statement_arguments *arguments;
    enum key_type column_type;
    enum key_type type; /* of the current operand's value */
    enum key_type cast;
    bool is_binary;
    size_t value_count;
};

static void index_values(struct buffer *index, struct bytes values)
{
    buffer_clear(index);
    for (struct cursor cursor = cursor_from_bytes(values); cursor.rest.size > 0;) {
        struct bytes value = cursor_read_value(&cursor);
        buffer_add(index, &value, sizeof value);
    }
}

static struct bytes get_indexed_value(const struct buffer *index, size_t position)
{
    struct bytes value = {nullptr, 0};
    if (position < buffer_size(index) / sizeof value)
        memcpy(&value, index->data + position * sizeof value, sizeof value);
    return value;
}

static enum key_extraction_status add_part(struct column_reader *reader, struct bytes value)
{
    struct row_keys *keys = reader->keys;
    if (!value.data || ++reader->value_count > MAX_KEYS_PER_READ)
        return KEYS_UNDETERMINED;
    if (reader->type == KEY_TEXT && !reader->plan->context->is_utf8 && !bytes_are_ascii(value))
        return KEYS_UNDETERMINED;
    size_t part_offset = buffer_size(&keys->parts) + sizeof(uint32_t);
    if (!row_key_add_prefixed_part(&keys->parts, value, reader->type, reader->is_binary))
        return KEYS_MALFORMED;
    struct bytes part = bytes_skip(buffer_bytes(&keys->parts), part_offset);
    if (key_type_is_integer(reader->column_type)) {
        int64_t integer;
        if (!key_parse_integer(part, reader->cast ? reader->cast : KEY_INT8, &integer))
            return KEYS_MALFORMED;
        keys->min_integer = integer < keys->min_integer ? integer : keys->min_integer;
        keys->max_integer = integer > keys->max_integer ? integer : keys->max_integer;
    }
    return KEYS_EXTRACTED;
}

/* Accepts only a one-dimensional array without NULLs or backslashes. */
static enum key_extraction_status add_text_array(struct column_reader *reader, struct bytes text)
{
    if (text.size < 3 || text.data[0] != '{' || text.data[text.size - 1] != '}' ||
        memchr(text.data, '\\', text.size))
        return KEYS_UNDETERMINED;
    const char *end = text.data + text.size - 1;
    for (const char *at = text.data + 1;; at++) {
        while (*at == ' ')
            at++;
        bool is_quoted = *at == '"';
        const char *first = at += is_quoted;
        while (at < end && *at != '"' &&
               (is_quoted || ((unsigned char)*at > ' ' && !strchr(",{}", *at))))
            at++;
        struct bytes element = {first, at - first};
        if (is_quoted
                ? at == end
                : element.size == 0 || (element.size == 4 && strncasecmp(first, "null", 4) == 0))
            return KEYS_UNDETERMINED;
        at += is_quoted;
        enum key_extraction_status outcome = add_part(reader, element);
        if (outcome != KEYS_EXTRACTED || at == end)
            return outcome;
        if (*at != ',')
            return KEYS_UNDETERMINED;
    }
}

static enum key_extraction_status add_binary_array(struct column_reader *reader,
                                                   struct bytes binary, uint32_t element_type)
{
    struct cursor cursor = cursor_from_bytes(binary);
    uint32_t dimensions = cursor_read_u32(&cursor);
    uint32_t has_nulls = cursor_read_u32(&cursor);
    if (dimensions != 1 || has_nulls > 1 || cursor_read_u32(&cursor) != element_type)
        return KEYS_UNDETERMINED;
    uint32_t count = cursor_read_u32(&cursor);
    if (count == 0 || cursor_read_u32(&cursor) > 1)
        return KEYS_UNDETERMINED;
    for (; count > 0; count--) {
        struct bytes element = cursor_read_value(&cursor);
        enum key_extraction_status outcome =
            cursor.failed ? KEYS_UNDETERMINED : add_part(reader, element);
        if (outcome != KEYS_EXTRACTED)
            return outcome;
    }
    return cursor_is_finished(&cursor) ? KEYS_EXTRACTED : KEYS_UNDETERMINED;
}

static enum key_extraction_status add_parameter(struct column_reader *reader,
                                                const struct operand *operand)
{
    struct bytes value = get_indexed_value(&reader->keys->parameters, operand->index);
    uint32_t oid = arguments_get_type(reader->arguments, operand->index);
    const struct builtin_type *type = builtin_find_type_by_oid(oid);
    if (!value.data || !type || operand->is_array != (oid == type->array_oid))
        return KEYS_UNDETERMINED;
    reader->type = type->key_type;
    reader->is_binary = wire_is_binary(reader->arguments->formats, operand->index);
    if (type->key_type == KEY_TEXT && operand->cast != KEY_NONE) {
        /* The cast parses the text as its target type. A text scalar has the same bytes in the
         * binary format as in the text format. */
        reader->type = operand->cast;
        reader->is_binary &= operand->is_array;
        if (reader->is_binary && operand->cast != KEY_TEXT)
            return KEYS_UNDETERMINED;
    }
    if (!key_types_are_compatible(reader->type, reader->column_type))
        return KEYS_UNDETERMINED;
    if (!operand->is_array)
        return add_part(reader, value);
    return reader->is_binary ? add_binary_array(reader, value, type->oid)
                             : add_text_array(reader, value);
}

static enum key_extraction_status add_literal(struct column_reader *reader,
                                              const struct operand *operand)
{
    struct buffer *text = &reader->keys->scratch;
    struct bytes literal = get_indexed_value(&reader->keys->literals, operand->index);
    reader->is_binary = false;
    reader->type = KEY_INT8;
    if (operand->source == OPERAND_INTEGER || !literal.data)
        return add_part(reader, literal);
    buffer_clear(text);
    if (operand->source == OPERAND_NEGATED) {
        buffer_add_byte(text, '-');
        buffer_add_bytes(text, literal);
        return add_part(reader, buffer_bytes(text));
    }
    if (!lexer_unquote(text, literal))
        return KEYS_UNDETERMINED;
    reader->type = operand->cast ? operand->cast : reader->column_type;
    return (operand->is_array ? add_text_array : add_part)(reader, buffer_bytes(text));
}

/* `starts` has the offset in keys->parts of each column's first value. */
static struct cursor get_column_parts(const struct row_keys *keys, const size_t *starts,
                                      size_t column)
{
    return cursor_from_bytes(
        (struct bytes){keys->parts.data + starts[column], starts[column + 1] - starts[column]});
}

/* Adds the key in keys->scratch. */
static void add_key(struct row_keys *keys, const struct resolved_prefix *resolved_prefix)
{
    struct bytes key = buffer_bytes(&keys->scratch);
    uint64_t hash = row_key_hash(resolved_prefix, key);
    buffer_add(&keys->hashes, &hash, sizeof hash);
    wire_add_value(&keys->texts, key);
    keys->count++;
}

/* Adds the Cartesian product of the values of `column` and the later columns, each combination
 * appended to the partial key in keys->scratch. */
static void add_combinations(struct row_keys *keys, const struct resolved_prefix *resolved_prefix,
                             const size_t *starts, size_t column)
{
    struct buffer *key = &keys->scratch;
    size_t partial_size = key->end;
    for (struct cursor parts = get_column_parts(keys, starts, column); parts.rest.size > 0;) {
        key->end = partial_size;
        row_key_append(key, column, cursor_read_value(&parts));
        if (column + 1 < resolved_prefix->key_column_count)
            add_combinations(keys, resolved_prefix, starts, column + 1);
        else
            add_key(keys, resolved_prefix);
    }
}

/* Whether all key columns are constrained by the same (a, b) IN ((1, 2), (3, 4)). */
static bool has_row_list(const struct cache_plan *plan)
{
    for (size_t i = 1; i < plan->resolved_prefix->key_column_count; i++)
        if (plan->key_predicates[i].row_list_offset != plan->key_predicates[0].row_list_offset)
            return false;
    return plan->key_predicates[0].row_list_offset != 0;
}

/* Adds a key for each row of such a list. */
static void add_row_list_keys(struct row_keys *keys, const struct resolved_prefix *resolved_prefix,
                              const size_t *starts)
{
    struct cursor columns[CONFIG_MAX_KEY_COLUMNS] = {0};
    for (size_t i = 0; i < resolved_prefix->key_column_count; i++)
        columns[i] = get_column_parts(keys, starts, i);
    while (columns[0].rest.size > 0) {
        buffer_clear(&keys->scratch);
        for (size_t i = 0; i < resolved_prefix->key_column_count; i++)
            row_key_append(&keys->scratch, i, cursor_read_value(&columns[i]));
        add_key(keys, resolved_prefix);
    }
}

static void reset_keys(struct row_keys *keys, const struct statement_arguments *arguments)
{
    keys->count = 0;
    keys->min_integer = INT64_MAX;
    keys->max_integer = INT64_MIN;
    buffer_clear(&keys->hashes);
    buffer_clear(&keys->texts);
    buffer_clear(&keys->parts);
    index_values(&keys->literals, arguments->literals);
    index_values(&keys->parameters, arguments->parameters);
}

static enum key_extraction_status read_column(struct column_reader *reader,
                                              const struct key_predicate *predicate)
{
    enum key_extraction_status outcome = KEYS_EXTRACTED;
    for (size_t i = 0; i < predicate->count && outcome == KEYS_EXTRACTED; i++) {
        const struct operand *operand = &predicate->operands[i];
        reader->cast = operand->cast;
        outcome =
            (operand->source == OPERAND_PARAMETER ? add_parameter : add_literal)(reader, operand);
    }
    return outcome;
}

enum key_extraction_status row_keys_extract(struct row_keys *keys, const struct cache_plan *plan,
                                            const struct statement_arguments *arguments)
{
    const struct resolved_prefix *resolved_prefix = plan->resolved_prefix;
    size_t starts[CONFIG_MAX_KEY_COLUMNS + 1] = {0};
    size_t combination_count = 1;
    bool is_row_list = has_row_list(plan);
    reset_keys(keys, arguments);
    for (size_t i = 0; i < resolved_prefix->key_column_count; i++) {
        struct column_reader reader = {.keys = keys,
                                       .plan = plan,
                                       .arguments = arguments,
                                       .column_type = resolved_prefix->key_columns[i]->key_type};
        enum key_extraction_status outcome = read_column(&reader, &plan->key_predicates[i]);
        if (outcome != KEYS_EXTRACTED)
            return outcome;
        starts[i + 1] = buffer_size(&keys->parts);
        combination_count *= is_row_list ? 1 : reader.value_count;
        if (combination_count > MAX_KEYS_PER_READ)
            return KEYS_UNDETERMINED;
    }
    if (resolved_prefix->key_column_count > 1 &&
        combination_count * buffer_size(&keys->parts) > MAX_COMBINED_SIZE)
        return KEYS_UNDETERMINED;
    buffer_clear(&keys->scratch);
    if (is_row_list)
        add_row_list_keys(keys, resolved_prefix, starts);
    else if (resolved_prefix->key_column_count > 0)
        add_combinations(keys, resolved_prefix, starts, 0);
    return KEYS_EXTRACTED;
}

enum key_extraction_status row_keys_check_literals(struct row_keys *keys,
                                                   const struct cache_plan *plan,
                                                   const struct statement_arguments *arguments)
{
    enum key_extraction_status outcome = KEYS_EXTRACTED;
    reset_keys(keys, arguments);
    for (size_t i = 0; i < plan->resolved_prefix->key_column_count && outcome == KEYS_EXTRACTED;
         i++) {
        struct column_reader reader = {.keys = keys,
                                       .plan = plan,
                                       .arguments = arguments,
                                       .column_type =
                                           plan->resolved_prefix->key_columns[i]->key_type};
        if (plan->key_predicates[i].operands[0].source != OPERAND_PARAMETER)
            outcome = read_column(&reader, &plan->key_predicates[i]);
    }
    return outcome;
}

void row_keys_free(struct row_keys *keys)
{
    buffer_free(&keys->hashes);
    buffer_free(&keys->texts);
    buffer_free(&keys->literals);
    buffer_free(&keys->parameters);
    buffer_free(&keys->parts);
    buffer_free(&keys->scratch);
}
