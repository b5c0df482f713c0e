/* Encodes loads of one statement as one pipeline and transaction. load_results.h reads the replies.
 */
#pragma once

#include "base/map.h"
#include "loader/batch_sizer.h"
#include "loader/load_outcome.h"
#include "loader/pending_fetch.h"

/* The purpose of a statement in the pipeline. */
enum load_step : char {
    STEP_APPLY_CONTEXT,
    STEP_DESCRIBE,
    STEP_ROWS,
    STEP_PARTITION_CHECK,
    STEP_END_OF_LOAD, /* no statement: the load's entry is complete */
};

/* One for each connection. A zeroed struct suits a new connection. */
struct load_batch {
    /* The server session's state, which lasts from one batch to the next. */
    struct digest settings;
    bool allows_views;
    struct map prepared_loads;
    unsigned prepare_count;

    struct pending_fetch *fetches[MAX_BATCH_SIZE];
    size_t fetch_count;
    struct buffer steps;                 /* an enum load_step for each outstanding statement */
    struct prepared_load *prepared_load; /* the one that this batch uses, if any */

    struct entry *entries[MAX_BATCH_SIZE];
    size_t entry_count;
    enum load_outcome outcome; /* of the first load that has no entry */
    bool is_catalog_outdated;  /* a reply showed that the catalog has changed */
    struct buffer reply;       /* of the load whose messages are arriving */
    size_t description_size;
    size_t row_count;
};

/* Whether the session already has the plan's role and settings. */
bool load_batch_has_settings(const struct load_batch *batch, const struct cache_plan *plan);
/* Appends the messages for the last of `fetches` to `out`. All have the same statement_hash. The
 * caller ends the batch with a Sync. */
void load_batch_encode_last(struct load_batch *batch, struct buffer *out);
/* After an error: the rollback has undone the settings, and the Parse may not have run. */
void load_batch_forget_session_changes(struct load_batch *batch);
/* Prepares for the next batch. The caller owns `entries`. */
void load_batch_clear(struct load_batch *batch);
/* Prepares a cleared batch for a new connection. */
void load_batch_reset(struct load_batch *batch);
