/*
 * A growable byte queue. Its content is data[start] to data[end - 1]. A zeroed struct is an empty
 * buffer.
 */
#pragma once

#include "base/bytes.h"

struct buffer {
    char *data;
    size_t start;
    size_t end;
    size_t capacity;
};

void buffer_free(struct buffer *buffer);
/* Ensures `free_size` bytes of space after `end`. */
void buffer_grow(struct buffer *buffer, size_t free_size);
[[gnu::format(printf, 2, 3)]] void buffer_format(struct buffer *buffer, const char *format, ...);
/* Appends `text` between two `quote` characters, doubling each `quote` in it, as SQL quotes
 * identifiers and strings. */
void buffer_add_quoted(struct buffer *out, char quote, struct bytes text);
/* Appends the file at `path`, and stops early once the buffer holds more than `max_size` bytes.
 * Returns 0 or an errno value. */
int buffer_read_file(struct buffer *buffer, const char *path, size_t max_size);
/* The content as a C string, valid until the buffer changes. */
const char *buffer_string(struct buffer *buffer);

static inline size_t buffer_size(const struct buffer *buffer)
{
    return buffer->end - buffer->start;
}

static inline struct bytes buffer_bytes(const struct buffer *buffer)
{
    return buffer->data ? (struct bytes){buffer->data + buffer->start, buffer_size(buffer)}
                        : (struct bytes){"", 0};
}

/* Ensures space for `size` more bytes and returns its address. The caller adds the number of bytes
 * written to `end`. */
static inline char *buffer_reserve(struct buffer *buffer, size_t size)
{
    if (!buffer->data || buffer->capacity - buffer->end < size)
        buffer_grow(buffer, size);
    return buffer->data + buffer->end;
}

static inline void buffer_add(struct buffer *buffer, const void *data, size_t size)
{
    if (size == 0)
        return;
    memcpy(buffer_reserve(buffer, size), data, size);
    buffer->end += size;
}

static inline void buffer_add_bytes(struct buffer *buffer, struct bytes bytes)
{
    buffer_add(buffer, bytes.data, bytes.size);
}

static inline void buffer_add_text(struct buffer *buffer, const char *text)
{
    buffer_add(buffer, text, strlen(text));
}

static inline void buffer_add_byte(struct buffer *buffer, char byte)
{
    buffer_add(buffer, &byte, 1);
}

static inline void buffer_clear(struct buffer *buffer)
{
    buffer->start = buffer->end = 0;
}

static inline void buffer_consume(struct buffer *buffer, size_t size)
{
    buffer->start += size;
    if (buffer->start == buffer->end)
        buffer_clear(buffer);
}
