/*
 * Builds the Bloom filters from table scans, one at a time.
 *
 * A pending filter receives the replication stream's keys from before its scan begins, and the scan
 * begins only when every commit that was delivered earlier is visible. So it misses no key.
 *
 * A filter is sized by PostgreSQL's row estimate. If the scan shows that estimate to be far off, a
 * second pass fills a filter of the right size.
 */
#pragma once

#include "invalidation/invalidation.h"
#include "invalidation/visible_lsn.h"

struct bloom_builder;

struct bloom_builder *bloom_builder_new(struct invalidation *invalidation,
                                        const struct visible_lsn_tracker *tracker);
/* Ends a scan whose pending filter was dropped, and starts one for a filter that is due. */
void bloom_builder_on_tick(struct bloom_builder *builder);
