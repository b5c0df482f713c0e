#include "base/memory.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static void *abort_if_null(void *block)
{
    if (!block) {
        fputs("seawall: out of memory\n", stderr);
        abort();
    }
    return block;
}

void *memory_new(size_t size)
{
    return abort_if_null(calloc(1, size ? size : 1));
}

void *memory_new_aligned(size_t alignment, size_t size)
{
    return memset(abort_if_null(aligned_alloc(alignment, size)), 0, size);
}

void *memory_resize(void *block, size_t size)
{
    return abort_if_null(realloc(block, size ? size : 1));
}

char *memory_copy(const void *data, size_t size)
{
    char *copy = abort_if_null(malloc(size + 1));
    if (size > 0)
        memcpy(copy, data, size);
    copy[size] = '\0';
    return copy;
}

char *memory_copy_string(const char *text)
{
    return memory_copy(text, strlen(text));
}

char *memory_format(const char *format, ...)
{
    char *text;
    va_list arguments;
    va_start(arguments, format);
    int size = vasprintf(&text, format, arguments);
    va_end(arguments);
    return abort_if_null(size < 0 ? nullptr : text);
}

void *memory_grow(void *array, size_t count, size_t element_size)
{
    /* The capacity is `count` rounded up to a power of two, so it is not stored. */
    if ((count & (count - 1)) == 0)
        array = memory_resize(array, (count ? count * 2 : 1) * element_size);
    memset((char *)array + count * element_size, 0, element_size);
    return array;
}
