#include "cache/thread_context.h"

#include "base/epoch.h"
#include "base/memory.h"

struct cache_thread_context *cache_thread_context_new(struct database *database,
                                                      struct event_loop *loop)
{
    struct cache_thread_context *context = memory_new(sizeof *context);
    context->database = database;
    context->loop = loop;
    context->barrier_wait_queue = barrier_wait_queue_new(database_get_barriers(database), loop);
    return context;
}

void cache_begin_read()
{
    epoch_enter();
}

void cache_end_read(struct cache_thread_context *context)
{
    while (context->deferred_count > 0)
        entry_release(context->deferred_entries[--context->deferred_count]);
    epoch_leave();
}

const struct entry *cache_defer_release(struct cache_thread_context *context, struct entry *entry)
{
    return *ARRAY_PUSH(context->deferred_entries, context->deferred_count) = entry;
}
