/* Everything that the node keeps for one cached database. It lives until the process ends. */
#pragma once

#include "cache/client_limiter.h"
#include "cache/hot_key_detector.h"
#include "invalidation/invalidation.h"
#include "loader/cache_shard.h"
#include "postgres/credential_store.h"
#include "stats/top_keys.h"
#include "storage/purge_table.h"

struct database {
    struct invalidation *invalidation;
    struct credential_store *credentials;
    struct cache_shard *shard;
    struct prefix_registry *prefixes;
    struct purge_table *purges;
    struct hot_key_detector *hot_keys;
    struct client_limiter *client_limiter;
    struct top_keys *absent_keys;
    struct top_keys *refused_keys;
    _Atomic int64_t last_read_at; /* by the wall clock, to within a quarter of a second */

    /* Parts in higher layers, which the daemon creates. */
    struct hot_refresher *hot_refresher;
    struct warmup *warmup;
    struct peer_bus *peer_bus;

    /* When missing credentials were last logged, for each hash of a login. */
    _Atomic int64_t credential_warning_times[64];
    atomic_uint verification_count; /* in progress, for the `verify` option */
};

/* Starts no thread. */
struct database *database_new(const struct config *config, struct invalidation *invalidation);

/* From any thread. */

/* Whether loads can log in as `login`. If not, it logs the remedy, at most every ten minutes. */
bool database_check_credentials(struct database *database, const char *login);
/* `now` is by the wall clock. */
void database_record_read(struct database *database, int64_t now);
/* Whether a client has tried to read from the cache in about the last second. */
bool database_has_recent_reads(const struct database *database);

/* Returns nullptr until a catalog has been read. Valid for the caller's epoch critical section. */
static inline const struct database_state *database_get_state(const struct database *database)
{
    return invalidation_get_state(database->invalidation);
}

static inline struct barrier_set *database_get_barriers(const struct database *database)
{
    return &database->invalidation->barriers;
}
