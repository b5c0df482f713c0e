/* What the reads of one worker thread share: scratch buffers, and the entries that they borrow. */
#pragma once

#include "base/event_loop.h"
#include "cache/database.h"
#include "invalidation/barrier_wait_queue.h"
#include "sql/key_extraction.h"

struct cache_thread_context {
    struct database *database;
    struct event_loop *loop;
    struct barrier_wait_queue *barrier_wait_queue;

    struct row_keys row_keys;
    struct buffer cache_key;
    struct buffer statement_key;
    char message[256]; /* the text of the last refusal or fallback notice */

    struct entry **deferred_entries;
    size_t deferred_count;
};

struct cache_thread_context *cache_thread_context_new(struct database *database,
                                                      struct event_loop *loop);

/* An epoch critical section. The database state and the entries that lookups return are valid
 * until it ends, which must be within the same iteration of the loop. */
void cache_begin_read();
void cache_end_read(struct cache_thread_context *context);
/* Takes ownership of the entry, and releases it in cache_end_read. */
const struct entry *cache_defer_release(struct cache_thread_context *context, struct entry *entry);
