#include "sql/lexer.h"

#include "protocol/codec.h"
#include "sql/utf8.h"

#include <ctype.h>

/* Each scan_ function takes the start of a token, and returns its end, or nullptr to reject the
 * SQL. */
struct scanner {
    const char *start;
    const char *end;
    char *out; /* the end of the normalized SQL so far */
    struct normalized_statement *lexed;
};

/* The bytes that need scan_token. All others are copied unchanged. */
static const bool is_special_byte[256] = {
    ['\0'] = 1, ['\t'] = 1, ['\n'] = 1, ['\f'] = 1, ['\r'] = 1, ['\''] = 1, ['"'] = 1,
    ['$'] = 1,  ['-'] = 1,  ['/'] = 1,  ['0'] = 1,  ['1'] = 1,  ['2'] = 1,  ['3'] = 1,
    ['4'] = 1,  ['5'] = 1,  ['6'] = 1,  ['7'] = 1,  ['8'] = 1,  ['9'] = 1,  [' '] = 1,
};

static bool is_digit(char c)
{
    return c >= '0' && c <= '9';
}

static bool is_identifier_byte(char c)
{
    return (unsigned)((c | 0x20) - 'a') < 26 || c == '_' || c == '$' || is_digit(c) || c & 0x80;
}

static char peek_byte(const struct scanner *scanner, const char *at)
{
    return at >= scanner->start && at < scanner->end ? *at : '\0';
}

static const char *copy_token(struct scanner *scanner, const char *from, const char *to)
{
    scanner->out = mempcpy(scanner->out, from, to - from);
    return to;
}

static void add_space(struct scanner *scanner)
{
    if (scanner->out > scanner->lexed->normalized_sql.data && scanner->out[-1] != ' ')
        *scanner->out++ = ' ';
}

static const char *add_literal(struct scanner *scanner, const char *from, const char *to,
                               struct bytes placeholder)
{
    uint32_t offset = (uint32_t)(scanner->out - scanner->lexed->normalized_sql.data);
    buffer_add(&scanner->lexed->literal_offsets, &offset, sizeof offset);
    wire_add_value(&scanner->lexed->literals, (struct bytes){from, to - from});
    scanner->out = mempcpy(scanner->out, placeholder.data, placeholder.size);
    return to;
}

static const char *skip_digits(const struct scanner *scanner, const char *at)
{
    while (is_digit(peek_byte(scanner, at)))
        at++;
    return at;
}

static const char *scan_number(struct scanner *scanner, const char *from)
{
    const char *at = skip_digits(scanner, from);
    bool is_integer = true;
    if (peek_byte(scanner, from - 1) == '.') {
        from--, scanner->out--;
        if (scanner->out < scanner->lexed->normalized_sql.data || *scanner->out != '.')
            return nullptr;
        if (is_identifier_byte(peek_byte(scanner, from - 1)) || peek_byte(scanner, from - 1) == '.')
            return nullptr;
        is_integer = false;
    } else if (peek_byte(scanner, at) == '.') {
        at = skip_digits(scanner, at + 1);
        is_integer = false;
    }
    if ((peek_byte(scanner, at) | 0x20) == 'e') {
        at += peek_byte(scanner, at + 1) == '-' || peek_byte(scanner, at + 1) == '+' ? 2 : 1;
        if (!is_digit(peek_byte(scanner, at)))
            return nullptr;
        at = skip_digits(scanner, at);
        is_integer = false;
    }
    if (is_identifier_byte(peek_byte(scanner, at)) || peek_byte(scanner, at) == '.')
        return nullptr;
    return add_literal(scanner, from, at,
                       is_integer ? bytes_from_string("1") : bytes_from_string("1."));
}

static const char *add_string(struct scanner *scanner, const char *from, const char *to)
{
    /* PostgreSQL concatenates adjacent strings if a newline separates them. */
    const char *before = scanner->out - (scanner->out > scanner->lexed->normalized_sql.data &&
                                         scanner->out[-1] == ' ');
    if (before > scanner->lexed->normalized_sql.data && before[-1] == '\'')
        return nullptr;
    /* After &, the string or its placeholder could be read as part of U&''. */
    if (scanner->out > scanner->lexed->normalized_sql.data && scanner->out[-1] == '&')
        return nullptr;
    for (const char *at = from; at < to; at++)
        scanner->lexed->depends_on_parse_settings |=
            is_digit(*at) || *at == '{' || *at == '\\' || *at == '<';
    return add_literal(scanner, from, to, bytes_from_string("''"));
}

static const char *scan_string(struct scanner *scanner, const char *from)
{
    const char *at = from + 1;
    char prefix = is_identifier_byte(peek_byte(scanner, from - 2))
                      ? '\0'
                      : (char)tolower((unsigned char)peek_byte(scanner, from - 1));
    if (prefix == 'b' || prefix == 'x' || prefix == 'n')
        return nullptr;
    if (prefix == 'e')
        from--, scanner->out--;
    for (; at < scanner->end; at++) {
        if (*at == '\\') {
            /* A backslash escapes a quote if standard_conforming_strings is off, and can be the
             * second byte of a character in SJIS. */
            if (prefix == 'e' ? at[-1] & 0x80 : peek_byte(scanner, at + 1) == '\'')
                return nullptr;
            at += prefix == 'e';
        } else if (*at == '\'') {
            at++;
            if (peek_byte(scanner, at) != '\'')
                return add_string(scanner, from, at);
        }
    }
    return nullptr;
}

static const char *scan_dollar(struct scanner *scanner, const char *from)
{
    const char *at = from + 1;
    if (is_digit(peek_byte(scanner, at))) {
        at = skip_digits(scanner, at);
        return is_identifier_byte(peek_byte(scanner, at)) || peek_byte(scanner, at) == '.'
                   ? nullptr
                   : copy_token(scanner, from, at);
    }
    while (peek_byte(scanner, at) != '$' && is_identifier_byte(peek_byte(scanner, at)))
        at++;
    if (peek_byte(scanner, at++) != '$')
        return nullptr;
    const char *closing = memmem(at, scanner->end - at, from, at - from);
    return closing ? add_string(scanner, from, closing + (at - from)) : nullptr;
}

static const char *scan_quoted_identifier(struct scanner *scanner, const char *from)
{
    const char *closing = memchr(from + 1, '"', scanner->end - from - 1);
    return closing && peek_byte(scanner, from - 1) != '&' ? copy_token(scanner, from, closing + 1)
                                                          : nullptr;
}

static const char *scan_line_comment(struct scanner *scanner, const char *at)
{
    while (at < scanner->end && *at != '\n' && *at != '\r')
        at++;
    add_space(scanner);
    return at;
}

static const char *scan_block_comment(struct scanner *scanner, const char *at)
{
    for (size_t depth = 0; at + 1 < scanner->end;) {
        if (at[0] == '/' && at[1] == '*') {
            depth++, at += 2;
        } else if (at[0] == '*' && at[1] == '/') {
            at += 2;
            if (--depth > 0)
                continue;
            add_space(scanner);
            return at;
        } else {
            at++;
        }
    }
    return nullptr;
}

static const char *scan_token(struct scanner *scanner, const char *at)
{
    switch (*at) {
    case '\0':
        return nullptr;
    case '\'':
        return scan_string(scanner, at);
    case '"':
        return scan_quoted_identifier(scanner, at);
    case '-':
        return peek_byte(scanner, at + 1) == '-' ? scan_line_comment(scanner, at)
                                                 : copy_token(scanner, at, at + 1);
    case '/':
        return peek_byte(scanner, at + 1) == '*' ? scan_block_comment(scanner, at)
                                                 : copy_token(scanner, at, at + 1);
    default:
        break;
    }
    if (*at != '$' && !is_digit(*at)) {
        add_space(scanner);
        return at + 1;
    }
    /* A digit or $ continues an identifier. This tests the output, since in the input the last $
     * of a dollar-quoted string would look like part of an identifier. */
    if (scanner->out > scanner->lexed->normalized_sql.data && is_identifier_byte(scanner->out[-1]))
        return copy_token(scanner, at, at + 1);
    return *at == '$' ? scan_dollar(scanner, at) : scan_number(scanner, at);
}

bool lexer_normalize(struct normalized_statement *lexed, struct bytes sql)
{
    buffer_clear(&lexed->normalized_sql);
    buffer_clear(&lexed->literals);
    buffer_clear(&lexed->literal_offsets);
    if (sql.size > LEXER_MAX_SQL_SIZE)
        return false;
    lexed->depends_on_parse_settings = lexed->has_non_ascii = !bytes_are_ascii(sql);
    if (lexed->has_non_ascii && !utf8_is_valid(sql))
        return false;

    char *first = buffer_reserve(&lexed->normalized_sql, sql.size + 1);
    struct scanner scanner = {sql.data, sql.data + sql.size, first, lexed};
    for (const char *at = scanner.start; at < scanner.end;) {
        char *out = scanner.out;
        while (at < scanner.end && !is_special_byte[(unsigned char)*at])
            *out++ = *at++;
        scanner.out = out;
        if (at == scanner.end)
            break;
        at = scan_token(&scanner, at);
        if (!at)
            return false;
    }
    while (scanner.out > first && (scanner.out[-1] == ' ' || scanner.out[-1] == ';'))
        scanner.out--;
    *scanner.out = '\0';
    lexed->normalized_sql.end = scanner.out - first;
    return true;
}

void lexer_free(struct normalized_statement *lexed)
{
    buffer_free(&lexed->normalized_sql);
    buffer_free(&lexed->literals);
    buffer_free(&lexed->literal_offsets);
}

void lexer_restore_literals(struct buffer *out, struct bytes normalized_sql, struct bytes literals)
{
    struct normalized_statement relexed = {0};
    size_t copied_size = 0;
    if (literals.size > 0 && lexer_normalize(&relexed, normalized_sql)) {
        struct cursor placeholders = cursor_from_bytes(buffer_bytes(&relexed.literals));
        struct cursor values = cursor_from_bytes(literals);
        for (size_t i = 0; i < lexer_count_literals(&relexed); i++) {
            buffer_add(out, normalized_sql.data + copied_size,
                       lexer_get_literal_offset(&relexed, i) - copied_size);
            buffer_add_bytes(out, cursor_read_value(&values));
            copied_size =
                lexer_get_literal_offset(&relexed, i) + cursor_read_value(&placeholders).size;
        }
    }
    buffer_add_bytes(out, bytes_skip(normalized_sql, copied_size));
    lexer_free(&relexed);
}

bool lexer_unquote(struct buffer *out, struct bytes literal)
{
    static const char escape_letters[] = "\\'bfnrt";
    static const char escape_values[] = "\\'\b\f\n\r\t";
    if (literal.size < 2)
        return false;
    if (literal.data[0] == '$') {
        size_t tag_size =
            (const char *)memchr(literal.data + 1, '$', literal.size - 1) - literal.data + 1;
        buffer_add(out, literal.data + tag_size, literal.size - 2 * tag_size);
        return true;
    }
    bool has_escapes = tolower((unsigned char)literal.data[0]) == 'e';
    if (literal.data[has_escapes] != '\'')
        return false;
    for (size_t i = 1 + has_escapes; i < literal.size - 1; i++) {
        char c = literal.data[i];
        if (has_escapes && c == '\\') {
            const char *letter =
                memchr(escape_letters, literal.data[++i], sizeof escape_letters - 1);
            if (!letter)
                return false;
            c = escape_values[letter - escape_letters];
        } else if (c == '\'') {
            i++;
        }
        buffer_add_byte(out, c);
    }
    return true;
}
