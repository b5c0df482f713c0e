/*
 * The server side of the Redis protocol: parses commands and encodes error replies. It does no I/O.
 */
#pragma once

#include "base/buffer.h"

#include <stdint.h>

/* The position of an argument, relative to the start of its command. */
struct resp_span {
    uint32_t start;
    uint32_t size;
};

/* One incrementally parsed command. Argument 0 is its name. A zeroed struct is ready for the first
 * command. */
struct resp_command {
    struct resp_span *arguments;
    size_t count;
    size_t capacity;
    size_t expected_count; /* arguments, from the array header */
    size_t size;           /* bytes of input parsed so far */
    const char *error;
};

enum resp_parse_status {
    RESP_PARTIAL,
    RESP_COMPLETE, /* the command may have no arguments */
    RESP_MALFORMED,
    RESP_TOO_LONG,
};

/* Continues parsing the command at the start of `input`. An inline command is unquoted in place.
 * `limit` is the maximum command size in bytes, and is below 4 GB. */
enum resp_parse_status resp_parse_command(struct resp_command *command, struct buffer *input,
                                          size_t limit);
/* Removes a complete command from `input`, and resets `command`. */
void resp_consume_command(struct resp_command *command, struct buffer *input);

static inline struct bytes resp_get_argument(const struct resp_command *command,
                                             const struct buffer *input, size_t index)
{
    struct resp_span span = command->arguments[index];
    return (struct bytes){input->data + input->start + span.start, span.size};
}

/* `format` starts with an error code such as ERR. Unprintable bytes are replaced by '?'. */
[[gnu::format(printf, 2, 3)]] void resp_add_error(struct buffer *out, const char *format, ...);

/* The arguments for "%.*s" that print at most 128 bytes of `argument`. */
#define RESP_TRUNCATED(argument)                                                                   \
    (int)((argument).size < 128 ? (argument).size : 128), (argument).data
