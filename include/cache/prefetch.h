/*
 * While one read of a pipeline waits for its load, this starts the loads of the reads that have
 * arrived behind it. When such a read is made, cache_read checks its prefetched entry like any
 * other.
 */
#pragma once

#include "cache/cache_client.h"

/* After LOOKUP_WAIT: whether the frontend should pass the following reads to prefetch_read. */
bool prefetch_should_start(const struct cache_client *client);
/* Starts the read's load if it would miss. Returns whether the next read should be passed too. */
bool prefetch_read(struct cache_client *client, const struct request *request);
