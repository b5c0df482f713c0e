#include "loader/pending_fetch.h"

#include "base/memory.h"

#include <assert.h>

struct pending_fetch *pending_fetch_new(const struct owned_request *owned,
                                        struct prefix_runtime *runtime)
{
    struct pending_fetch *fetch = memory_new(sizeof *fetch);
    fetch->owned = owned_request_retain(owned);
    fetch->runtime = runtime;
    fetch->started_at = clock_now();
    TAILQ_INIT(&fetch->waiters);
    TAILQ_INIT(&fetch->next_waiters);
    return fetch;
}

void pending_fetch_free(struct pending_fetch *fetch)
{
    assert(fetch->state == FETCH_IDLE && !pending_fetch_has_waiters(fetch));
    redis_lookup_finish(&fetch->redis_lookup);
    entry_release(fetch->stale_entry);
    owned_request_release(fetch->owned);
    free(fetch);
}

void pending_fetch_set_state(struct pending_fetch *fetch, enum fetch_state state)
{
    assert(state == FETCH_IDLE ||
           fetch->state == (state == FETCH_LOADING ? FETCH_CONNECTING : FETCH_IDLE));
    fetch->state = state;
    if (pending_fetch_has_connection(fetch))
        fetch->started_at = clock_now();
}

void pending_fetch_add_waiter(struct pending_fetch *fetch, struct waiter *waiter)
{
    bool needs_newer_load =
        fetch->state == FETCH_LOADING &&
        (!fetch->is_storable ||
         freshness_check(fetch->validity, waiter->requirement, clock_wall()) != 0);
    TAILQ_INSERT_TAIL(needs_newer_load ? &fetch->next_waiters : &fetch->waiters, waiter,
                      list_entry);
    fetch->is_hot |= waiter->is_hot;
    fetch->redis_lookup.remote_waiters.are_absent = false;
}

void pending_fetch_keep_stale_entry(struct pending_fetch *fetch, const struct entry *entry)
{
    if (fetch->stale_entry &&
        fetch->stale_entry->validity.load_started_at >= entry->validity.load_started_at)
        return;
    entry_release(fetch->stale_entry);
    fetch->stale_entry = entry_retain(entry);
}

/* A probe runs until it has succeeded or counted as slow, so that the breaker gets its result. */
bool pending_fetch_is_aborted(const struct pending_fetch *fetch)
{
    return fetch->abandonment == ABANDONMENT_ABORTED && !pending_fetch_has_waiters(fetch) &&
           (!fetch->is_probe || fetch->is_counted_slow);
}

bool pending_fetch_is_cancellable(const struct pending_fetch *fetch)
{
    return pending_fetch_is_aborted(fetch) && fetch->redis_lookup.remote_waiters.are_absent;
}
