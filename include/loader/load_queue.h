/* One prefix's fetches that wait for a load connection: those of clients first, then background
 * ones, each in arrival order. On the loader thread; any may read `length`. */
#pragma once

#include <stddef.h>
#include <sys/queue.h>

struct pending_fetch;

struct load_queue {
    TAILQ_HEAD(, pending_fetch) fetches;
    struct pending_fetch *first_background;
    _Atomic size_t length;
    size_t background_count;
};

void load_queue_init(struct load_queue *queue);
void load_queue_insert(struct load_queue *queue, struct pending_fetch *fetch);
void load_queue_remove(struct load_queue *queue, struct pending_fetch *fetch);

static inline struct pending_fetch *load_queue_get_first(const struct load_queue *queue)
{
    return TAILQ_FIRST(&queue->fetches);
}

static inline size_t load_queue_count_foreground(const struct load_queue *queue)
{
    return queue->length - queue->background_count;
}
