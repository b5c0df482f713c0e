/* The waiters that prefetch.h has submitted for one client's later reads, in the order of those. */
#pragma once

#include "base/buffer.h"
#include "loader/waiter.h"

/* A zeroed struct is an empty queue. */
struct prefetch_queue {
    struct buffer waiters;       /* pointers */
    size_t remaining_read_count; /* reads that prefetch has examined and that are not finished */
    bool is_first_awaited;       /* the current read waits for the first waiter */
    int64_t last_wasted_at;      /* when a prefetched entry last failed to serve its read */
};

void prefetch_queue_push(struct prefetch_queue *queue, struct waiter *waiter);
/* Returns nullptr if the queue is empty. */
struct waiter *prefetch_queue_get_first(const struct prefetch_queue *queue);
/* Removes and abandons the first waiter. */
void prefetch_queue_pop(struct prefetch_queue *queue);
/* Counts a finished read, and clears the queue after the last one that was examined. */
void prefetch_queue_finish_read(struct prefetch_queue *queue);
void prefetch_queue_mark_aborted(struct prefetch_queue *queue);
/* Abandons every waiter, and frees the queue's memory. */
void prefetch_queue_clear(struct prefetch_queue *queue);
