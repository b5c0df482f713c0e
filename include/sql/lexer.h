/*
 * Splits a statement into normalized SQL and its literals, without parsing it. Statements that
 * differ only in literals, comments or spacing have the same normalized SQL, which is valid if they
 * are. Each literal is replaced by a placeholder: an integer by 1, a decimal by 1. and a string
 * by ''.
 */
#pragma once

#include "base/buffer.h"

#include <stdint.h>

constexpr size_t LEXER_MAX_SQL_SIZE = 64 * 1024;

/* A zeroed struct is ready for use, and can be reused. */
struct normalized_statement {
    struct buffer normalized_sql;
    struct buffer literals;         /* as they were written, each with a 32-bit length prefix */
    struct buffer literal_offsets;  /* of the placeholders, as uint32_t */
    bool has_non_ascii;             /* then it is valid UTF-8, and was tokenized as UTF-8 */
    bool depends_on_parse_settings; /* a literal's value may depend on a setting at Parse, such as
                                       TimeZone */
};

/* Returns false if `sql` is too long, or if its token boundaries could depend on a setting or on
 * the server version, as those of 1_000 and 0x10 do. */
bool lexer_normalize(struct normalized_statement *lexed, struct bytes sql);
void lexer_free(struct normalized_statement *lexed);
/* The inverse of lexer_normalize: appends `normalized_sql` with `literals` for its placeholders. */
void lexer_restore_literals(struct buffer *out, struct bytes normalized_sql, struct bytes literals);
/* Appends the value of a string literal. Returns false for a number, and for a string with an
 * octal, hexadecimal or Unicode escape. */
bool lexer_unquote(struct buffer *out, struct bytes literal);

static inline size_t lexer_count_literals(const struct normalized_statement *lexed)
{
    return buffer_size(&lexed->literal_offsets) / sizeof(uint32_t);
}

static inline size_t lexer_get_literal_offset(const struct normalized_statement *lexed,
                                              size_t index)
{
    uint32_t offset;
    memcpy(&offset, lexed->literal_offsets.data + index * sizeof offset, sizeof offset);
    return offset;
}
