/* Allocation that cannot fail: running out of memory ends the process. Release with free(). */
#pragma once

#include <stddef.h>
#include <stdlib.h>

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define CONTAINER_OF(pointer, type, member) ((type *)((char *)(pointer) - offsetof(type, member)))

/* The memory is zeroed. */
[[gnu::returns_nonnull]] void *memory_new(size_t size);
/* The same. `size` is a multiple of `alignment`. */
[[gnu::returns_nonnull]] void *memory_new_aligned(size_t alignment, size_t size);
[[gnu::returns_nonnull]] void *memory_resize(void *block, size_t size);
/* The copy is followed by a NUL. */
[[gnu::returns_nonnull]] char *memory_copy(const void *data, size_t size);
[[gnu::returns_nonnull]] char *memory_copy_string(const char *text);
[[gnu::format(printf, 1, 2), gnu::returns_nonnull]] char *memory_format(const char *format, ...);

/* Appends a zeroed element to `array`, increments `count` and yields the element's address. The
 * array may move. */
#define ARRAY_PUSH(array, count)                                                                   \
    ((array) = memory_grow((array), (count), sizeof *(array)), &(array)[(count)++])
[[gnu::returns_nonnull]] void *memory_grow(void *array, size_t count, size_t element_size);
