#include "sql/key_encoding.h"

#include "protocol/codec.h"
#include "sql/utf8.h"

#include <ctype.h>
#include <stdckdint.h>

static constexpr size_t UUID_SIZE = 16;

static size_t get_integer_size(enum key_type type)
{
    return type == KEY_INT2 ? 2 : type == KEY_INT4 ? 4 : 8;
}

bool key_parse_integer(struct bytes text, enum key_type type, int64_t *value)
{
    while (text.size > 0 && text.data[0] == ' ')
        text = bytes_skip(text, 1);
    while (text.size > 0 && text.data[text.size - 1] == ' ')
        text.size--;
    bool is_negative = text.size > 0 && text.data[0] == '-';
    size_t first = is_negative || (text.size > 0 && text.data[0] == '+');
    int64_t max_value = INT64_MAX >> (64 - 8 * get_integer_size(type));
    int64_t magnitude = 0;
    for (size_t i = first; i < text.size; i++) {
        unsigned digit = (unsigned)(text.data[i] - '0');
        if (digit > 9 || ckd_mul(&magnitude, magnitude, 10) ||
            ckd_add(&magnitude, magnitude, digit))
            return false;
    }
    *value = is_negative ? -magnitude : magnitude;
    return text.size > first && magnitude - is_negative <= max_value;
}

static void add_integer(struct buffer *out, int64_t value)
{
    char digits[20];
    char *first = digits + sizeof digits;
    uint64_t rest = value < 0 ? -(uint64_t)value : (uint64_t)value;
    do
        *--first = (char)('0' + rest % 10);
    while ((rest /= 10) > 0);
    if (value < 0)
        *--first = '-';
    buffer_add(out, first, digits + sizeof digits - first);
}

static int parse_hex_digit(char c)
{
    if (c >= '0' && c <= '9')
        return c - '0';
    return isxdigit((unsigned char)c) ? (c | 0x20) - 'a' + 10 : -1;
}

/* Braces are optional, and so is a hyphen after any group of four digits. */
static bool parse_uuid(struct bytes text, char uuid[UUID_SIZE])
{
    if (text.size >= 2 && text.data[0] == '{' && text.data[text.size - 1] == '}')
        text = (struct bytes){text.data + 1, text.size - 2};
    for (size_t i = 0; i < UUID_SIZE; i++) {
        if (text.size < 2 || parse_hex_digit(text.data[0]) < 0 || parse_hex_digit(text.data[1]) < 0)
            return false;
        uuid[i] = (char)(parse_hex_digit(text.data[0]) * 16 + parse_hex_digit(text.data[1]));
        bool has_hyphen = i % 2 == 1 && i < UUID_SIZE - 1 && text.size > 2 && text.data[2] == '-';
        text = bytes_skip(text, 2 + has_hyphen);
    }
    return text.size == 0;
}

static void add_uuid(struct buffer *out, const char uuid[UUID_SIZE])
{
    static const char digits[] = "0123456789abcdef";
    char text[36];
    char *next = text;
    for (size_t i = 0; i < UUID_SIZE; i++) {
        if (i == 4 || i == 6 || i == 8 || i == 10)
            *next++ = '-';
        *next++ = digits[(unsigned char)uuid[i] >> 4];
        *next++ = digits[uuid[i] & 15];
    }
    buffer_add(out, text, sizeof text);
}

bool key_encode_text(struct buffer *out, struct bytes text, enum key_type type)
{
    int64_t integer;
    char uuid[UUID_SIZE];
    if (type == KEY_TEXT && !memchr(text.data, '\0', text.size) && utf8_is_valid(text))
        buffer_add_bytes(out, text);
    else if (type == KEY_UUID && parse_uuid(text, uuid))
        add_uuid(out, uuid);
    else if (key_type_is_integer(type) && key_parse_integer(text, type, &integer))
        add_integer(out, integer);
    else
        return false;
    return true;
}

bool key_encode_binary(struct buffer *out, struct bytes binary, enum key_type type)
{
    if (type == KEY_TEXT)
        return key_encode_text(out, binary, type);
    if (binary.size != (type == KEY_UUID ? UUID_SIZE : get_integer_size(type)))
        return false;
    if (type == KEY_UUID) {
        add_uuid(out, binary.data);
    } else {
        struct cursor cursor = cursor_from_bytes(binary);
        size_t unused_bits = 64 - 8 * binary.size;
        add_integer(out, (int64_t)(cursor_read_number(&cursor, binary.size) << unused_bits) >>
                             unused_bits);
    }
    return true;
}

bool key_decode_to_binary(struct buffer *out, struct bytes text, enum key_type type)
{
    int64_t integer;
    char uuid[UUID_SIZE];
    if (type == KEY_TEXT)
        buffer_add_bytes(out, text);
    else if (type == KEY_UUID && parse_uuid(text, uuid))
        buffer_add(out, uuid, sizeof uuid);
    else if (key_type_is_integer(type) && key_parse_integer(text, type, &integer))
        wire_add_number(out, integer, get_integer_size(type));
    else
        return false;
    return true;
}
