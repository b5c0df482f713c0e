/*
 * A bounded cache of what is known of each normalized statement, so that a statement is parsed only
 * when it is first seen. A cache and its elements belong to one thread.
 */
#pragma once

#include "sql/cache_plan.h"
#include "sql/classifier.h"
#include "sql/effects.h"

/* Reference-counted. All DEALLOCATE statements share one. */
struct statement_info {
    struct bytes normalized_sql;
    enum statement_kind kind;
    unsigned effects;
    enum relay_reason reason; /* why it is no STATEMENT_KIND_READ, or why it was last relayed */
    const char *command_tag;  /* of a STATEMENT_KIND_BEGIN's CommandComplete */
    uint64_t cached_count;    /* execution counts, for SHOW STATEMENTS */
    uint64_t relayed_count;

    unsigned reference_count;
    bool is_in_cache;
    uint64_t catalog_generation;
    struct cache_plan **plans; /* one for each session context, most recently used first */
    size_t plan_count;
};

/* A zeroed struct is an empty cache. */
struct statement_cache {
    struct map by_normalized_sql;
    size_t estimated_size; /* in bytes */
    uint64_t catalog_generation;
};

/* Adds the statement if it is new. The result is valid until the next call on `cache`. */
struct statement_info *statement_cache_intern(struct statement_cache *cache,
                                              struct bytes normalized_sql,
                                              const struct catalog *catalog);
/* Brings the retained `*info` up to date with `catalog`, and replaces it if it was evicted. */
void statement_cache_refresh(struct statement_cache *cache, struct statement_info **info,
                             const struct catalog *catalog);
/* `info` must be up to date. The result is valid until the next call on `cache`. */
const struct cache_plan *statement_cache_get_plan(struct statement_cache *cache,
                                                  struct statement_info *info,
                                                  struct session_context *context,
                                                  const struct catalog *catalog);
struct statement_info *statement_info_retain(struct statement_info *info);
/* Accepts nullptr. */
void statement_info_release(struct statement_info *info);
