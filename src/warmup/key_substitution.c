#include "warmup/key_substitution.h"

#include "protocol/messages.h"
#include "sql/key_encoding.h"

#include <ctype.h>

bool key_substitution_is_possible(const struct owned_request *owned)
{
    const struct cache_plan *plan = owned->request.plan;
    for (size_t i = 0; i < plan->resolved_prefix->key_column_count; i++) {
        const struct operand *operand = plan->key_predicates[i].operands;
        if (plan->key_predicates[i].count != 1 || operand->is_array ||
            (operand->source == OPERAND_PARAMETER &&
             !key_value_mask_contains(&plan->key_parameters, operand->index)))
            return false;
    }
    return owned->row_keys.count == 1;
}

/* The cache key must equal the client's, and drivers differ in a uuid's hyphens and letter case. */
static void append_in_original_style(struct buffer *out, struct bytes part, struct bytes old_value,
                                     enum key_type type)
{
    bool has_hyphens = type != KEY_UUID || memchr(old_value.data, '-', old_value.size);
    bool has_upper_case = false;
    for (size_t i = 0; type == KEY_UUID && i < old_value.size; i++)
        has_upper_case |= isupper((unsigned char)old_value.data[i]) != 0;
    for (size_t i = 0; i < part.size; i++)
        if (has_hyphens || part.data[i] != '-')
            buffer_add_byte(out, (char)(has_upper_case ? toupper(part.data[i]) : part.data[i]));
}

static bool encode_parameter(struct buffer *out, const struct statement_arguments *arguments,
                             size_t index, struct bytes part, struct bytes old_value,
                             enum key_type column_type)
{
    enum key_type type = builtin_find_type_by_oid(arguments_get_type(arguments, index))->key_type;
    if (wire_is_binary(arguments->formats, index) && type != KEY_TEXT)
        return key_decode_to_binary(out, part, type);
    append_in_original_style(out, part, old_value, column_type);
    return true;
}

static bool encode_literal(struct buffer *out, const struct operand *operand, struct bytes part,
                           struct bytes old_value, enum key_type column_type)
{
    if (operand->source == OPERAND_STRING) {
        struct buffer text = {};
        append_in_original_style(&text, part, old_value, column_type);
        buffer_add_quoted(out, '\'', buffer_bytes(&text));
        buffer_free(&text);
        return true;
    }
    /* A minus sign is part of the normalized SQL, not of the literal. */
    int64_t integer;
    if (!key_parse_integer(part, KEY_INT8, &integer) ||
        (integer < 0) != (operand->source == OPERAND_NEGATED))
        return false;
    buffer_add_bytes(out, bytes_skip(part, integer < 0));
    return true;
}

/* Copies the original's parameters or its literals, replacing those of the key columns. */
static bool substitute_values(struct buffer *out, const struct request *original,
                              bool in_parameters, struct bytes key)
{
    const struct resolved_prefix *resolved_prefix = original->plan->resolved_prefix;
    struct cursor cursor = cursor_from_bytes(in_parameters ? original->arguments.parameters
                                                           : original->arguments.literals);
    struct buffer encoded = {};
    bool fits = true;
    for (size_t index = 0; fits && cursor.rest.size > 0; index++) {
        struct bytes value = cursor_read_value(&cursor);
        struct bytes rest = key;
        for (size_t i = 0; i < resolved_prefix->key_column_count; i++) {
            const struct operand *operand = original->plan->key_predicates[i].operands;
            struct bytes part =
                row_key_split_part(&rest, i + 1 == resolved_prefix->key_column_count);
            if (operand->index != index || (operand->source == OPERAND_PARAMETER) != in_parameters)
                continue;
            enum key_type column_type = resolved_prefix->key_columns[i]->key_type;
            buffer_clear(&encoded);
            fits = in_parameters ? encode_parameter(&encoded, &original->arguments, index, part,
                                                    value, column_type)
                                 : encode_literal(&encoded, operand, part, value, column_type);
            value = buffer_bytes(&encoded);
            break;
        }
        wire_add_value(out, value);
    }
    buffer_free(&encoded);
    return fits;
}

struct owned_request *key_substitution_apply(const struct owned_request *original, struct bytes key)
{
    struct request request = original->request;
    struct buffer literals = {};
    struct buffer parameters = {};
    struct owned_request *owned = nullptr;
    if (substitute_values(&literals, &request, false, key) &&
        substitute_values(&parameters, &request, true, key)) {
        request.arguments.literals = buffer_bytes(&literals);
        request.arguments.parameters = buffer_bytes(&parameters);
        owned = owned_request_new(&request);
    }
    buffer_free(&literals);
    buffer_free(&parameters);
    return owned;
}
