/* The client's current sync batch: its extended-query messages from one Sync to the next. */
#pragma once

#include <assert.h>
#include <stdint.h>

enum batch_state {
    BATCH_NONE,   /* no message of it has been answered locally, or the server has taken it over */
    BATCH_OPEN,   /* its messages so far have all been answered locally */
    BATCH_FAILED, /* one of them failed locally, so the rest are discarded until the Sync */
};

struct sync_batch {
    enum batch_state state; /* changed only by sync_batch_set_state */
    uint64_t number;        /* starts at 1, and increases at each Sync and Query */
};

static inline void sync_batch_set_state(struct sync_batch *batch, enum batch_state state)
{
    assert(state != BATCH_OPEN || batch->state != BATCH_FAILED);
    batch->state = state;
}
