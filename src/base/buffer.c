#include "base/buffer.h"

#include "base/memory.h"

#include <assert.h>
#include <errno.h>
#include <stdarg.h>
#include <stdio.h>

constexpr size_t MIN_CAPACITY = 128;

void buffer_free(struct buffer *buffer)
{
    free(buffer->data);
    *buffer = (struct buffer){};
}

void buffer_grow(struct buffer *buffer, size_t free_size)
{
    size_t size = buffer_size(buffer);
    /* Moving the content only when the consumed part is at least as large keeps the total copying
     * linear. */
    if (buffer->data && buffer->start >= size) {
        memmove(buffer->data, buffer->data + buffer->start, size);
        buffer->start = 0;
        buffer->end = size;
    }
    size_t capacity = buffer->capacity ? buffer->capacity : MIN_CAPACITY;
    while (capacity - buffer->end < free_size)
        capacity *= 2;
    if (!buffer->data || capacity != buffer->capacity) {
        buffer->data = memory_resize(buffer->data, capacity);
        buffer->capacity = capacity;
    }
}

void buffer_format(struct buffer *buffer, const char *format, ...)
{
    for (size_t free_size = 64;;) {
        char *end = buffer_reserve(buffer, free_size);
        va_list arguments;
        va_start(arguments, format);
        int size = vsnprintf(end, free_size, format, arguments);
        va_end(arguments);
        assert(size >= 0);
        if ((size_t)size < free_size) {
            buffer->end += size;
            return;
        }
        free_size = (size_t)size + 1;
    }
}

const char *buffer_string(struct buffer *buffer)
{
    *buffer_reserve(buffer, 1) = '\0';
    return buffer->data + buffer->start;
}

void buffer_add_quoted(struct buffer *out, char quote, struct bytes text)
{
    buffer_add_byte(out, quote);
    for (size_t i = 0; i < text.size; i++) {
        if (text.data[i] == quote)
            buffer_add_byte(out, quote);
        buffer_add_byte(out, text.data[i]);
    }
    buffer_add_byte(out, quote);
}

int buffer_read_file(struct buffer *buffer, const char *path, size_t max_size)
{
    FILE *file = fopen(path, "re");
    if (!file)
        return errno;
    while (!feof(file) && !ferror(file) && buffer_size(buffer) <= max_size) {
        char *end = buffer_reserve(buffer, BUFSIZ);
        buffer->end += fread(end, 1, BUFSIZ, file);
    }
    int error = ferror(file) ? errno : 0;
    fclose(file);
    return error;
}
