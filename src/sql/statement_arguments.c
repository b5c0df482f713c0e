#include "sql/statement_arguments.h"

#include "base/string_set.h"
#include "protocol/messages.h"
#include "sql/lexer.h"

#include <ctype.h>

static constexpr uint32_t UNKNOWN_TYPE_OID = 705;

#define TIME_WORDS " now today tomorrow yesterday "

/* Ignores quotes and backslashes, which array and range input remove before parsing a date. */
static bool has_time_word(struct bytes text)
{
    char word[16];
    size_t size = 0;
    for (size_t i = 0; i <= text.size; i++) {
        unsigned char c = i < text.size ? text.data[i] : ' ';
        if (isalpha(c)) {
            if (size < sizeof word - 1)
                word[size++] = (char)tolower(c);
        } else if (c != '"' && c != '\\') {
            word[size] = '\0';
            if (string_set_contains(TIME_WORDS, word))
                return true;
            /* In a binary array, the last byte of a length can look like a letter. */
            if (size > 0 && string_set_contains(TIME_WORDS, word + 1) &&
                memchr(text.data, '\0', text.size))
                return true;
            size = 0;
        }
    }
    return false;
}

static bool is_deterministic_literal(struct bytes literal)
{
    if (literal.size == 0 || !memchr(literal.data, '\\', literal.size))
        return !has_time_word(literal);
    struct buffer text = {0};
    bool is_deterministic = lexer_unquote(&text, literal) && !has_time_word(buffer_bytes(&text));
    buffer_free(&text);
    return is_deterministic;
}

static bool are_deterministic_literals(struct bytes literals, const struct cache_plan *plan)
{
    struct cursor cursor = cursor_from_bytes(literals);
    for (size_t i = 0; cursor.rest.size > 0; i++) {
        struct bytes literal = cursor_read_value(&cursor);
        if (!key_value_mask_contains(&plan->key_literals, i) && !is_deterministic_literal(literal))
            return false;
    }
    return true;
}

static bool are_deterministic_parameters(const struct statement_arguments *arguments,
                                         const struct cache_plan *plan)
{
    struct cursor cursor = cursor_from_bytes(arguments->parameters);
    for (size_t i = 0; cursor.rest.size > 0; i++) {
        struct bytes value = cursor_read_value(&cursor);
        if (!value.data)
            continue;
        /* libpq would truncate a text value at its first NUL. */
        if (!wire_is_binary(arguments->formats, i) && memchr(value.data, '\0', value.size))
            return false;
        if (!key_value_mask_contains(&plan->key_parameters, i) && has_time_word(value))
            return false;
    }
    return true;
}

bool arguments_are_deterministic(const struct statement_arguments *arguments,
                                 const struct cache_plan *plan)
{
    for (size_t i = 0; i < arguments_count_types(arguments); i++) {
        uint32_t type = arguments_get_type(arguments, i);
        if (type != 0 && type != UNKNOWN_TYPE_OID && !builtin_find_type_by_oid(type) &&
            !catalog_is_enum(plan->catalog, type))
            return false;
    }
    return are_deterministic_literals(arguments->literals, plan) &&
           are_deterministic_parameters(arguments, plan);
}

uint32_t arguments_get_type(const struct statement_arguments *arguments, size_t index)
{
    struct cursor cursor = cursor_from_bytes(arguments->types);
    cursor_read_bytes(&cursor, 2 + index * 4);
    return cursor_read_u32(&cursor);
}

size_t arguments_count_types(const struct statement_arguments *arguments)
{
    return arguments->types.size / 4;
}
