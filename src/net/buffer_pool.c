#include "net/buffer_pool.h"

#include "base/memory.h"

constexpr int MAX_FREE_BLOCKS = 32;

static thread_local struct {
    char *blocks[MAX_FREE_BLOCKS];
    size_t count;
} free_list;

void buffer_pool_acquire(struct buffer *buffer)
{
    if (buffer->data)
        return;
    char *block = free_list.count ? free_list.blocks[--free_list.count]
                                  : memory_resize(nullptr, POOLED_BUFFER_SIZE);
    *buffer = (struct buffer){.data = block, .capacity = POOLED_BUFFER_SIZE};
}

void buffer_pool_release(struct buffer *buffer)
{
    if (buffer->capacity != POOLED_BUFFER_SIZE || free_list.count == MAX_FREE_BLOCKS) {
        buffer_free(buffer);
        return;
    }
    free_list.blocks[free_list.count++] = buffer->data;
    *buffer = (struct buffer){};
}
