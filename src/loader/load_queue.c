#include "loader/load_queue.h"

#include "loader/pending_fetch.h"

void load_queue_init(struct load_queue *queue)
{
    *queue = (struct load_queue){};
    TAILQ_INIT(&queue->fetches);
}

void load_queue_insert(struct load_queue *queue, struct pending_fetch *fetch)
{
    queue->length++;
    queue->background_count += fetch->is_background;
    if (!fetch->is_background && queue->first_background)
        TAILQ_INSERT_BEFORE(queue->first_background, fetch, queue_entry);
    else
        TAILQ_INSERT_TAIL(&queue->fetches, fetch, queue_entry);
    if (fetch->is_background && !queue->first_background)
        queue->first_background = fetch;
}

void load_queue_remove(struct load_queue *queue, struct pending_fetch *fetch)
{
    if (queue->first_background == fetch)
        queue->first_background = TAILQ_NEXT(fetch, queue_entry);
    TAILQ_REMOVE(&queue->fetches, fetch, queue_entry);
    queue->background_count -= fetch->is_background;
    queue->length--;
}
