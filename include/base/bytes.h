/* A slice: a pointer and a size, which does not own its memory. */
#pragma once

#include <stddef.h>
#include <string.h>

struct bytes {
    const char *data;
    size_t size;
};

static inline struct bytes bytes_from_string(const char *text)
{
    return (struct bytes){text, strlen(text)};
}

/* The slice without its first `count` bytes. */
static inline struct bytes bytes_skip(struct bytes bytes, size_t count)
{
    return (struct bytes){bytes.data + count, bytes.size - count};
}

static inline bool bytes_equal(struct bytes a, struct bytes b)
{
    return a.size == b.size && (a.size == 0 || memcmp(a.data, b.data, a.size) == 0);
}

static inline bool bytes_equal_string(struct bytes bytes, const char *text)
{
    return bytes_equal(bytes, bytes_from_string(text));
}

static inline bool bytes_are_ascii(struct bytes bytes)
{
    unsigned char all_bits = 0;
    for (size_t i = 0; i < bytes.size; i++)
        all_bits |= (unsigned char)bytes.data[i];
    return all_bits < 0x80;
}
