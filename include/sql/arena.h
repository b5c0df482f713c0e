/* An allocator whose allocations are all freed together. A zeroed struct is an empty arena. */
#pragma once

#include <stddef.h>

struct arena {
    struct arena_block *newest_block;
};

/* Returns zeroed memory for `count` elements, aligned for any type. */
[[nodiscard, gnu::returns_nonnull]] void *arena_allocate(struct arena *arena, size_t count,
                                                         size_t element_size);
[[nodiscard]] const char *arena_copy_string(struct arena *arena, const char *text);
void arena_free(struct arena *arena);
