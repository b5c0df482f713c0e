#include "cache/prefetch_queue.h"

static struct waiter *get_waiter(const struct prefetch_queue *queue, size_t index)
{
    const struct buffer *waiters = &queue->waiters;
    return index < buffer_size(waiters) / sizeof(struct waiter *)
               ? ((struct waiter **)(waiters->data + waiters->start))[index]
               : nullptr;
}

void prefetch_queue_push(struct prefetch_queue *queue, struct waiter *waiter)
{
    buffer_add(&queue->waiters, (const void *)&waiter, sizeof(struct waiter *));
}

struct waiter *prefetch_queue_get_first(const struct prefetch_queue *queue)
{
    return get_waiter(queue, 0);
}

void prefetch_queue_pop(struct prefetch_queue *queue)
{
    waiter_abandon(prefetch_queue_get_first(queue));
    buffer_consume(&queue->waiters, sizeof(struct waiter *));
    queue->is_first_awaited = false;
}

void prefetch_queue_finish_read(struct prefetch_queue *queue)
{
    queue->is_first_awaited = false;
    if (queue->remaining_read_count > 0 && --queue->remaining_read_count == 0)
        prefetch_queue_clear(queue);
}

void prefetch_queue_mark_aborted(struct prefetch_queue *queue)
{
    struct waiter *waiter;
    for (size_t i = 0; (waiter = get_waiter(queue, i)); i++)
        waiter->is_aborted = true;
}

void prefetch_queue_clear(struct prefetch_queue *queue)
{
    queue->remaining_read_count = 0;
    if (!queue->waiters.data)
        return;
    while (prefetch_queue_get_first(queue))
        prefetch_queue_pop(queue);
    buffer_free(&queue->waiters);
}
