/* A per-thread free list of memory blocks, for buffers that hold data only briefly. */
#pragma once

#include "base/buffer.h"

constexpr size_t POOLED_BUFFER_SIZE = 64 * 1024;

/* Gives `buffer` a block, unless it already has memory. The buffer owns the block, and may grow or
 * free it. */
void buffer_pool_acquire(struct buffer *buffer);
/* Empties `buffer`, and moves its memory to the free list or frees it. */
void buffer_pool_release(struct buffer *buffer);
