/*
 * Tells the node that runs a load whether other nodes wait for it, so that it does not cancel the
 * load. A waiting node keeps a key with a short TTL set in Redis, next to the entry's key.
 */
#pragma once

#include "redis/client.h"

/* A zeroed struct is ready for use. */
struct remote_waiters {
    bool are_absent; /* according to the last check; its user resets this */
    int64_t announced_at;
    int64_t checked_at;
    struct remote_waiter_check *check; /* in progress */
};

/* On a waiting node. Both this and remote_waiters_check limit their own rate. */
void remote_waiters_announce(struct remote_waiters *waiters, struct redis *redis,
                             struct bytes entry_key);
/* On the loading node. Sets are_absent on a later iteration, unless another node waits. */
void remote_waiters_check(struct remote_waiters *waiters, struct redis *redis,
                          struct bytes entry_key);
/* Detaches any check in progress, so that the struct can be freed. */
void remote_waiters_finish(struct remote_waiters *waiters);
