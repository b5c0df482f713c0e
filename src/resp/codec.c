#include "resp/codec.h"

#include "base/memory.h"

#include <ctype.h>
#include <stdarg.h>
#include <stdio.h>

constexpr int MAX_LENGTH_DIGITS = 10;
constexpr size_t MIN_CAPACITY = 8;
constexpr size_t MAX_RETAINED_CAPACITY = 256;

static enum resp_parse_status fail_parse(struct resp_command *command, const char *error)
{
    command->error = error;
    return RESP_MALFORMED;
}

static void add_argument(struct resp_command *command, size_t start, size_t size)
{
    if (command->count == command->capacity) {
        command->capacity = command->capacity ? 2 * command->capacity : MIN_CAPACITY;
        command->arguments =
            memory_resize(command->arguments, command->capacity * sizeof *command->arguments);
    }
    command->arguments[command->count++] = (struct resp_span){(uint32_t)start, (uint32_t)size};
}

/* Parses the number after the type byte at *position, and advances past its CRLF. */
static enum resp_parse_status read_length(struct resp_command *command, struct bytes input,
                                          size_t *position, size_t *length)
{
    size_t first = *position + 1;
    size_t end = first;
    *length = 0;
    while (end < input.size && end - first < MAX_LENGTH_DIGITS &&
           isdigit((unsigned char)input.data[end]))
        *length = *length * 10 + (size_t)(input.data[end++] - '0');
    if (input.size < end + 2)
        return RESP_PARTIAL;
    if (end == first || memcmp(input.data + end, "\r\n", 2) != 0)
        return fail_parse(command, "invalid length");
    *position = end + 2;
    return RESP_COMPLETE;
}

static enum resp_parse_status read_bulk(struct resp_command *command, struct bytes input,
                                        size_t limit)
{
    size_t position = command->size;
    size_t length;
    if (position == input.size)
        return RESP_PARTIAL;
    if (input.data[position] != '$')
        return fail_parse(command, "expected '$'");
    enum resp_parse_status status = read_length(command, input, &position, &length);
    if (status != RESP_COMPLETE)
        return status;
    if (position + length + 2 > limit)
        return RESP_TOO_LONG;
    if (position + length + 2 > input.size)
        return RESP_PARTIAL;
    if (memcmp(input.data + position + length, "\r\n", 2) != 0)
        return fail_parse(command, "a string is longer than its length says");
    add_argument(command, position, length);
    command->size = position + length + 2;
    return RESP_COMPLETE;
}

static enum resp_parse_status read_array(struct resp_command *command, struct bytes input,
                                         size_t limit)
{
    enum resp_parse_status status = RESP_COMPLETE;
    if (command->size == 0)
        status = read_length(command, input, &command->size, &command->expected_count);
    if (status == RESP_COMPLETE && command->expected_count > limit / strlen("$0\r\n\r\n"))
        return RESP_TOO_LONG;
    while (status == RESP_COMPLETE && command->count < command->expected_count)
        status = read_bulk(command, input, limit);
    return status;
}

/* *position follows a backslash, in a line that ends in a newline. */
static char read_escape(const char **position)
{
    static const char letters[] = "nrtba";
    const char *text = (*position)++;
    if (*text == 'x' && isxdigit((unsigned char)text[1]) && isxdigit((unsigned char)text[2])) {
        *position += 2;
        return (char)strtol((char[]){text[1], text[2], '\0'}, nullptr, 16);
    }
    const char *letter = memchr(letters, *text, sizeof letters - 1);
    return *(letter ? &"\n\r\t\b\a"[letter - letters] : text);
}

/* Unquotes `argument` in place. Returns the position after it, or nullptr if the quotes are
 * unbalanced. */
static const char *unquote_argument(char *argument, size_t *size)
{
    const char *position = argument;
    char quote = '\0';
    for (*size = 0; *position != '\n' && (quote || !isspace((unsigned char)*position));) {
        char c = *position++;
        if (quote && c == quote)
            return isspace((unsigned char)*position) ? position : nullptr;
        if (!quote && (c == '"' || c == '\''))
            quote = c;
        else if (c == '\\' && (quote == '"' ? *position != '\n' : quote && *position == quote))
            argument[(*size)++] = read_escape(&position);
        else
            argument[(*size)++] = c;
    }
    return quote ? nullptr : position;
}

static enum resp_parse_status read_inline(struct resp_command *command, char *line, size_t size,
                                          size_t limit)
{
    size_t scan_size = size < limit ? size : limit;
    const char *end = memchr(line + command->size, '\n', scan_size - command->size);
    command->size = end ? (size_t)(end - line) + 1 : scan_size;
    if (!end)
        return scan_size == limit ? RESP_TOO_LONG : RESP_PARTIAL;
    for (const char *position = line; position < end;) {
        size_t start = position - line;
        size_t length;
        if (isspace((unsigned char)*position))
            position++;
        else if ((position = unquote_argument(line + start, &length)))
            add_argument(command, start, length);
        else
            return fail_parse(command, "unbalanced quotes in request");
    }
    return RESP_COMPLETE;
}

enum resp_parse_status resp_parse_command(struct resp_command *command, struct buffer *input,
                                          size_t limit)
{
    struct bytes bytes = buffer_bytes(input);
    if (bytes.size == 0)
        return RESP_PARTIAL;
    return bytes.data[0] == '*'
               ? read_array(command, bytes, limit)
               : read_inline(command, input->data + input->start, bytes.size, limit);
}

void resp_consume_command(struct resp_command *command, struct buffer *input)
{
    buffer_consume(input, command->size);
    command->count = command->expected_count = command->size = 0;
    if (command->capacity > MAX_RETAINED_CAPACITY) {
        free(command->arguments);
        *command = (struct resp_command){};
    }
}

void resp_add_error(struct buffer *out, const char *format, ...)
{
    char text[512];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    /* Some clients decode an error as UTF-8, and fail on the whole connection if it is not. */
    for (char *c = text; *c; c++)
        if (!isprint((unsigned char)*c))
            *c = '?';
    buffer_format(out, "-%s\r\n", text);
}
