#include "cache/fallback.h"

#include "base/json.h"
#include "base/string_set.h"
#include "protocol/message_types.h"
#include "protocol/messages.h"
#include "sql/key_encoding.h"

#include <stdlib.h>

static constexpr unsigned NUMERIC_NEGATIVE = 0x4000;
static constexpr size_t NUMERIC_MAX_DIGITS = 1000;

/* PostgreSQL's binary form: digits in base 10000, aligned at the decimal point. */
static bool encode_numeric(struct buffer *out, const char *text)
{
    bool is_negative = *text == '-';
    const char *digits = text + is_negative;
    size_t integer_length = strspn(digits, "0123456789");
    size_t fraction_length =
        digits[integer_length] == '.' ? strspn(digits + integer_length + 1, "0123456789") : 0;
    if (integer_length == 0 ||
        digits[integer_length + fraction_length + (fraction_length > 0)] != '\0' ||
        integer_length + fraction_length > NUMERIC_MAX_DIGITS)
        return false;
    size_t padding = (4 - integer_length % 4) % 4;
    size_t group_count = (padding + integer_length + fraction_length + 3) / 4;
    wire_add_u16(out, group_count);
    wire_add_u16(out, (padding + integer_length) / 4 - 1);
    wire_add_u16(out, is_negative ? NUMERIC_NEGATIVE : 0);
    wire_add_u16(out, fraction_length);
    for (size_t i = 0, group = 0; i < group_count * 4; i++) {
        size_t index = i - padding;
        bool is_present = i >= padding && index < integer_length + fraction_length;
        group = group * 10 + (is_present ? digits[index + (index >= integer_length)] - '0' : 0);
        if (i % 4 == 3) {
            wire_add_u16(out, group);
            group = 0;
        }
    }
    return true;
}

static bool encode_float(struct buffer *out, const char *text, bool is_single)
{
    char *end;
    union {
        double value;
        uint64_t bits;
    } double_value = {strtod(text, &end)};
    union {
        float value;
        uint32_t bits;
    } float_value = {(float)double_value.value};
    wire_add_number(out, is_single ? float_value.bits : double_value.bits, is_single ? 4 : 8);
    return end > text && *end == '\0';
}

static bool encode_value(struct buffer *out, const char *text, uint32_t oid, bool is_binary)
{
    const struct builtin_type *type = builtin_find_type_by_oid(oid);
    const char *name = type && type->oid == oid ? type->name : nullptr;
    if (string_set_contains(" bool ", name)) {
        bool is_true = string_set_contains(" true t yes on 1 ", text);
        buffer_add_byte(out, (char)(is_binary ? is_true : is_true ? 't' : 'f'));
        return true;
    }
    if (is_binary && string_set_contains(" jsonb ", name))
        buffer_add_byte(out, 1);
    if (!is_binary || string_set_contains(" bpchar name json jsonb ", name)) {
        buffer_add_text(out, text);
        return true;
    }
    if (string_set_contains(" float4 float8 ", name))
        return encode_float(out, text, string_set_contains(" float4 ", name));
    if (string_set_contains(" numeric ", name))
        return encode_numeric(out, text);
    return name && type->key_type != KEY_NONE &&
           key_decode_to_binary(out, bytes_from_string(text), type->key_type);
}

/* A column that the row does not name is NULL. */
static bool encode_row(struct buffer *out, const struct request *request, struct bytes columns)
{
    struct buffer value = {};
    struct cursor cursor = cursor_from_bytes(columns);
    size_t count = cursor_read_u16(&cursor);
    size_t start = wire_begin_message(out, PqMsg_DataRow);
    bool is_encoded = true;
    wire_add_u16(out, count);
    for (size_t i = 0; i < count && is_encoded; i++) {
        struct wire_field field = wire_read_field(&cursor);
        const char *text =
            json_get_string(request_get_prefix(request)->fallback_row, field.name.data);
        buffer_clear(&value);
        is_encoded = !text || encode_value(&value, text, field.type,
                                           wire_is_binary(request->result_formats, i));
        wire_add_value(out, text ? buffer_bytes(&value) : (struct bytes){nullptr, 0});
    }
    wire_end_message(out, start);
    buffer_free(&value);
    return is_encoded;
}

struct entry *fallback_build_entry(struct local_cache *local_cache, const struct request *request)
{
    struct buffer reply = {};
    struct bytes columns = request->columns;
    if (request->kind == REQUEST_QUERY) {
        request_build_statement_key(&reply, request, STATEMENT_KEY_COLUMNS);
        const struct entry *description = local_cache_find(local_cache, buffer_bytes(&reply));
        buffer_clear(&reply);
        if (description) {
            buffer_add_bytes(&reply, entry_get_reply(description));
            columns = bytes_skip(entry_get_reply(description), WIRE_HEADER_SIZE);
        }
    }
    size_t description_size = buffer_size(&reply);
    size_t row_count = request_get_prefix(request)->fallback == FALLBACK_ROW;
    struct entry *entry = nullptr;
    if (columns.size > 0 && (row_count == 0 || encode_row(&reply, request, columns))) {
        wire_add_select_complete(&reply, row_count);
        entry = entry_new(bytes_from_string(""), buffer_bytes(&reply), description_size, row_count);
    }
    buffer_free(&reply);
    return entry;
}
