/*
 * The freshness rule: an entry may be served only if its valid_lsn includes the last change to
 * everything that it depends on. freshness_check is the only function that applies it.
 */
#pragma once

#include "invalidation/database_state.h"
#include "storage/entry.h"
#include "storage/request.h"

/* What one read requires of an entry. */
struct freshness_requirement {
    uint64_t required_lsn; /* LSN_UNKNOWN if no existing entry can be trusted */
    int64_t min_load_time; /* the load must have started after this time, such as a purge */
    int64_t stale_period;  /* how long after its expiry an entry is still accepted */
};

enum freshness_defect : unsigned {
    FRESHNESS_INVALIDATED = 1, /* valid_lsn is below required_lsn */
    FRESHNESS_PURGED = 2,      /* the load started at or before min_load_time */
    FRESHNESS_EXPIRED = 4,
    FRESHNESS_PAST_STALE_PERIOD = 8,
};

/* Returns the set of defects, which is 0 for a fresh entry. `now` is by the wall clock. */
static inline unsigned freshness_check(struct entry_validity validity,
                                       struct freshness_requirement requirement, int64_t now)
{
    return (validity.valid_lsn < requirement.required_lsn ? FRESHNESS_INVALIDATED : 0) |
           (validity.load_started_at <= requirement.min_load_time ? FRESHNESS_PURGED : 0) |
           (now >= validity.expires_at ? FRESHNESS_EXPIRED : 0) |
           (now >= validity.expires_at + requirement.stale_period ? FRESHNESS_PAST_STALE_PERIOD
                                                                  : 0);
}

/* Whether an entry with these defects may be served. An expired one must then be refreshed. */
static inline bool freshness_permits_serving(unsigned defects)
{
    return (defects & ~FRESHNESS_EXPIRED) == 0;
}

/* Whether row changes invalidate the request's entry. */
static inline bool freshness_depends_on_rows(const struct request *request)
{
    return request->kind != REQUEST_DESCRIBE &&
           request_get_prefix(request)->consistency != CONSISTENCY_UNTIL_EXPIRY;
}

/* Returns the LSN of the last change to what the request depends on, or LSN_UNKNOWN if it was
 * planned with another catalog than that of `state`. */
static inline uint64_t freshness_get_required_lsn(const struct request *request,
                                                  struct row_key_list row_keys,
                                                  const struct database_state *state)
{
    const struct cache_plan *plan = request->plan;
    if (state->catalog != plan->catalog)
        return LSN_UNKNOWN;
    if (!freshness_depends_on_rows(request))
        return 0;
    return database_state_get_required_lsn(state, plan->resolved_prefix, row_keys.hashes,
                                           row_keys.count, plan->tables, plan->table_count);
}

/* Whether the Bloom filter proves that no row has any of `row_keys`, and that the result is
 * therefore empty. The request's required LSN in `state` must be known. */
static inline bool freshness_proves_empty_result(const struct request *request,
                                                 struct row_key_list row_keys,
                                                 const struct database_state *state)
{
    const struct bloom_filter *filter =
        state->keyspaces[request->plan->resolved_prefix->index].filter;
    return filter && request->plan->is_empty_if_key_absent &&
           bloom_filter_contains_none(filter, row_keys.hashes, row_keys.count);
}
