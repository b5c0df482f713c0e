/*
 * What the invalidation thread of one database shares with other threads. invalidation_thread.h
 * creates it, and it lives until the process ends.
 */
#pragma once

#include "base/event_loop.h"
#include "invalidation/barrier.h"
#include "invalidation/state_publisher.h"
#include "postgres/primary_address.h"

struct invalidation {
    struct barrier_set barriers;
    /* Every hit reads the publisher, so nothing in its cache line is written often. */
    alignas(64) struct state_publisher publisher;
    struct event_loop *loop;
    struct invalidation_thread *thread;
    struct credential_poller *credential_poller; /* set by invalidation_thread_start */
    alignas(64) struct primary_tracker primary;  /* the server that the catalog is read from */
};

/* Returns nullptr until a catalog has been read. On other threads than the invalidation thread, the
 * result is valid for the caller's epoch critical section. */
static inline const struct database_state *
invalidation_get_state(const struct invalidation *invalidation)
{
    return invalidation->publisher.current;
}

/* On the invalidation thread. The result is valid until that thread publishes another state. */
static inline struct database_state *
invalidation_get_mutable_state(struct invalidation *invalidation)
{
    return invalidation->publisher.current;
}

/* On the invalidation thread, once a catalog has been read. */
static inline const struct catalog *
invalidation_get_catalog(const struct invalidation *invalidation)
{
    return invalidation_get_state(invalidation)->catalog;
}
