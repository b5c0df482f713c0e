/* A task loads the entries of a list of keys or requests, as idle load connections and warm_rate
 * allow. A queue runs its tasks round-robin, on the loader thread. */
#pragma once

#include "cache/database.h"
#include "warmup/warmup_statements.h"

/* Warm-up's state for one prefix. It is kept by name across reloads, and never freed. */
struct warmup_prefix {
    struct prefix_runtime *runtime;
    struct warmup_statements statements;
    struct rate_limiter rate_limiter; /* for warm_rate */
    size_t running_load_count;
    int64_t next_refresh_at; /* 0 without the `refresh` option */
};

enum warmup_kind {
    WARMUP_CONFIGURED_KEYS,  /* the prefix's warm_keys and warm_query; it has no `items` */
    WARMUP_OPERATOR_KEYS,    /* `items` are keys as an operator wrote them */
    WARMUP_REFRESH_REQUESTS, /* `items` are serialized requests */
    WARMUP_HOT_REQUESTS,     /* the same, and their entries become hot */
};

struct warmup_options {
    enum warmup_kind kind;
    uint32_t template_mask; /* the templates into which keys are substituted */
    int64_t min_load_time;  /* an older entry is loaded again */
    bool is_startup;        /* readiness waits for it */
    bool is_refresh;        /* the `refresh` option started it */
    struct bytes items;     /* each prefixed with its length */
};

struct warmup_queue;

struct warmup_queue *warmup_queue_new(struct database *database);
/* Copies the items. A task of configured keys is merged with one that has not started. */
void warmup_queue_add_task(struct warmup_queue *queue, struct warmup_prefix *prefix,
                           struct warmup_options options);
/* Advances the tasks for at most a millisecond. */
void warmup_queue_run(struct warmup_queue *queue, const struct database_state *state);
/* Whether a task with is_startup is unfinished and able to run. */
bool warmup_queue_blocks_readiness(const struct warmup_queue *queue,
                                   const struct database_state *state);
bool warmup_queue_has_hot_requests(const struct warmup_queue *queue);
bool warmup_queue_has_refresh(const struct warmup_queue *queue, const struct warmup_prefix *prefix);
