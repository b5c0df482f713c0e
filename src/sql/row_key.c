#include "sql/row_key.h"

#include "protocol/codec.h"

struct bytes row_key_split_part(struct bytes *rest, bool is_last)
{
    const char *separator =
        is_last || !rest->data ? nullptr : memchr(rest->data, ROW_KEY_SEPARATOR, rest->size);
    struct bytes part = {rest->data, separator ? (size_t)(separator - rest->data) : rest->size};
    *rest = separator ? bytes_skip(*rest, part.size + 1) : (struct bytes){nullptr, 0};
    return part;
}

enum key_type row_key_get_input_type(const struct resolved_prefix *resolved_prefix, size_t index)
{
    enum key_type type = resolved_prefix->key_columns[index]->key_type;
    return key_type_is_integer(type) ? KEY_INT8 : type;
}

bool row_key_canonicalize(struct buffer *out, const struct resolved_prefix *resolved_prefix,
                          struct bytes input)
{
    for (size_t i = 0; i < resolved_prefix->key_column_count; i++) {
        struct bytes part = row_key_split_part(&input, i + 1 == resolved_prefix->key_column_count);
        if (i > 0)
            buffer_add_byte(out, ROW_KEY_SEPARATOR);
        if (!part.data || !key_encode_text(out, part, row_key_get_input_type(resolved_prefix, i)))
            return false;
    }
    return resolved_prefix->key_column_count > 0;
}

bool row_key_add_prefixed_part(struct buffer *out, struct bytes value, enum key_type type,
                               bool is_binary)
{
    size_t start = buffer_size(out);
    wire_add_u32(out, 0);
    if (!(is_binary ? key_encode_binary : key_encode_text)(out, value, type)) {
        out->end = out->start + start;
        return false;
    }
    uint32_t size = htobe32((uint32_t)(buffer_size(out) - start - sizeof size));
    memcpy(out->data + out->start + start, &size, sizeof size);
    return true;
}

void row_key_add_parameters(struct buffer *out, const struct resolved_prefix *resolved_prefix,
                            struct bytes input)
{
    for (size_t i = 0; i < resolved_prefix->key_column_count; i++) {
        struct bytes part = row_key_split_part(&input, i + 1 == resolved_prefix->key_column_count);
        if (!part.data || !row_key_add_prefixed_part(
                              out, part, row_key_get_input_type(resolved_prefix, i), false))
            wire_add_value(out, part);
    }
}
