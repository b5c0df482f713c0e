/*
 * Whether a SELECT can be cached in one session context and under one catalog, and what its entries
 * depend on. It is no query plan. Immutable and reference-counted.
 */
#pragma once

#include "sql/key_predicates.h"
#include "sql/session_context.h"

/* Which literals, or which parameters, are used only as key values, by index. */
struct key_value_mask {
    bool *is_key_value;
    size_t count;
};

struct cache_plan {
    atomic_uint reference_count;
    struct catalog *catalog;
    struct session_context *context;
    char *normalized_sql;
    enum relay_reason reason; /* unless it is RELAY_NONE, the fields below must not be used */

    const struct resolved_prefix *resolved_prefix;
    char *sql;                   /* the normalized SQL, with schema-qualified names */
    char *partition_check_sql;   /* optional SQL: true while the tables have the partitions that
                                    `catalog` lists */
    struct digest digest;        /* identifies the statement, its context and its tables */
    const struct table **tables; /* in which a change to any row invalidates the entries */
    size_t table_count;
    struct key_predicate key_predicates[CONFIG_MAX_KEY_COLUMNS]; /* one for each key column */
    bool is_empty_if_key_absent; /* the result is empty if no row has the key */
    struct key_value_mask key_literals;
    struct key_value_mask key_parameters;
};

/* `normalized_sql` comes from lexer_normalize or key_lookup_query_format_id. Never returns nullptr:
 * the plan of an uncacheable statement has the reason for relaying it. */
[[nodiscard]] struct cache_plan *cache_plan_new(const char *normalized_sql,
                                                struct session_context *context,
                                                const struct catalog *catalog);
struct cache_plan *cache_plan_retain(const struct cache_plan *plan);
/* Accepts nullptr. */
void cache_plan_release(struct cache_plan *plan);

static inline bool key_value_mask_contains(const struct key_value_mask *mask, size_t index)
{
    return index < mask->count && mask->is_key_value[index];
}
