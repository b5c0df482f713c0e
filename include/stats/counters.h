/* Every counter, declared once. Each thread increments its own shard, to avoid contention. */
#pragma once

#include <stdint.h>

/* X(constant, metric, label, label value, help). Only a metric's first entry has help text. */
#define PREFIX_COUNTERS(X)                                                                         \
    X(ANSWER_BLOOM, "answers", "source", "bloom", "Reads answered, by where the answer came from") \
    X(ANSWER_LOCAL, "answers", "source", "local", "")                                              \
    X(ANSWER_REDIS, "answers", "source", "redis", "")                                              \
    X(ANSWER_LOAD, "answers", "source", "load", "")                                                \
    X(ANSWER_FALLBACK, "answers", "source", "fallback", "")                                        \
    X(REFUSED_KEY, "refused", "rule", "key", "Reads refused, by the rule that refused them")       \
    X(REFUSED_CLIENT, "refused", "rule", "client", "")                                             \
    X(REFUSED_QUEUE, "refused", "rule", "queue", "")                                               \
    X(REFUSED_DEADLINE, "refused", "rule", "deadline", "")                                         \
    X(REFUSED_PRIORITY, "refused", "rule", "priority", "")                                         \
    X(REFUSED_BREAKER, "refused", "rule", "breaker", "")                                           \
    X(REFUSED_SWITCH, "refused", "rule", "switch", "")                                             \
    X(FALSE_POSITIVES, "filter_false_positives", "", "",                                           \
      "Keys that the Bloom filter let through and whose load found no row")                        \
    X(SLOW_LOADS, "slow_loads", "", "", "Loads that took longer than slow_load")                   \
    X(FAILED_LOADS, "failed_loads", "", "", "Loads that ended in an error")                        \
    X(LOADS, "loads", "", "", "Queries that Seawall ran for the cache")                            \
    X(MERGED, "merged_waiters", "", "", "Misses that joined a load already in progress")           \
    X(RENEWALS, "renewals", "", "", "Entries renewed in the background")                           \
    X(VERIFIED, "verified", "", "", "Hits that were compared with a load")                         \
    X(MISMATCHES, "verify_mismatches", "", "",                                                     \
      "Compared hits that differed without a change to explain it")

/* Why a statement went to PostgreSQL. X(constant, label, description) */
#define RELAY_REASONS(X)                                                                           \
    X(NOT_A_READ, "not_a_read", "it is not a single SELECT")                                       \
    X(NOT_UNDERSTOOD, "not_understood",                                                            \
      "it does not parse, is over 64 kB, or uses syntax that Seawall does not analyse")            \
    X(NO_PREFIX, "no_prefix", "no prefix covers all of its tables")                                \
    X(UNSTEADY, "unsteady",                                                                        \
      "it locks rows, or uses a function or operator whose result the rows do not fix")            \
    X(TABLE, "table", "one of its tables cannot be cached")                                        \
    X(COLUMN, "column", "it uses a column whose type or definition Seawall does not support")      \
    X(KEY, "key", "it does not restrict its prefix's key to values that Seawall can parse")        \
    X(VALUE, "value", "a value depends on the clock, or has a type that is not built in")          \
    X(ROLE, "role", "its role is not in roles, or Seawall has no credentials for its login")       \
    X(CONTEXT, "context", "the client's settings or encoding could change its meaning")            \
    X(DATABASE, "database", "the client is connected to another database")                         \
    X(POOLER, "pooler", "a pooler stands between Seawall and PostgreSQL")                          \
    X(TRANSACTION, "transaction", "its transaction had already reached PostgreSQL")                \
    X(ISOLATION, "isolation", "the client's isolation level is stricter than READ COMMITTED")      \
    X(PROTOCOL, "protocol", "it came in a sequence of messages that only PostgreSQL can answer")   \
    X(NO_CATALOG, "no_catalog", "Seawall has no recent copy of the catalog")                       \
    X(NO_FEED, "no_feed", "the feed is down, or does not cover its tables")                        \
    X(BYPASS, "bypass", "an operator has switched on BYPASS")                                      \
    X(OVERSIZED, "oversized", "it or its result is too large")                                     \
    X(LOAD_FAILED, "load_failed", "its load failed")

enum prefix_counter {
#define X(constant, metric, label, value, help) COUNT_##constant,
    PREFIX_COUNTERS(X)
#undef X
    PREFIX_COUNTER_COUNT
};

enum relay_reason {
    RELAY_NONE,
#define X(constant, label, description) RELAY_##constant,
    RELAY_REASONS(X)
#undef X
    RELAY_REASON_COUNT
};

struct prefix_counters;

/* Returns the counters of the prefix `name`, creating them if needed. They are never freed. */
struct prefix_counters *counters_intern_prefix(const char *name);
void counters_add(struct prefix_counters *counters, enum prefix_counter counter);
uint64_t counters_read(const struct prefix_counters *counters, enum prefix_counter counter);

/* `counters` is nullptr for statements that match no prefix. */
void counters_add_relayed(struct prefix_counters *counters, enum relay_reason reason);
uint64_t counters_read_relayed(const struct prefix_counters *counters, enum relay_reason reason);
