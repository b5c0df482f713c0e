#include "sql/arena.h"

#include "base/memory.h"

#include <assert.h>
#include <stdckdint.h>
#include <string.h>

static constexpr size_t MIN_BLOCK_UNITS = 256;

struct arena_block {
    struct arena_block *previous;
    size_t free_units;
    max_align_t units[]; /* allocated from the end */
};

void *arena_allocate(struct arena *arena, size_t count, size_t element_size)
{
    size_t size;
    [[maybe_unused]] bool overflows = ckd_mul(&size, count, element_size);
    assert(!overflows);
    struct arena_block *block = arena->newest_block;
    size_t unit_count = (size + sizeof *block->units - 1) / sizeof *block->units;
    if (!block || block->free_units < unit_count) {
        size_t capacity = unit_count > MIN_BLOCK_UNITS ? unit_count : MIN_BLOCK_UNITS;
        block = memory_new(sizeof *block + capacity * sizeof *block->units);
        block->previous = arena->newest_block;
        block->free_units = capacity;
        arena->newest_block = block;
    }
    block->free_units -= unit_count;
    return &block->units[block->free_units];
}

const char *arena_copy_string(struct arena *arena, const char *text)
{
    size_t size = strlen(text) + 1;
    return memcpy(arena_allocate(arena, size, 1), text, size);
}

void arena_free(struct arena *arena)
{
    while (arena->newest_block) {
        struct arena_block *block = arena->newest_block;
        arena->newest_block = block->previous;
        free(block);
    }
}
