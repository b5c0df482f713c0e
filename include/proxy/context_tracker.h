/* Tracks a client's session context (role, search path and settings), and when it must be queried
 * again. */
#pragma once

#include "protocol/codec.h"
#include "sql/session_context.h"

enum context_state {
    CONTEXT_STALE,   /* it has never been queried, or may have changed since */
    CONTEXT_QUERIED, /* under `catalog_generation`; the query may be outstanding or have failed */
    /* The query was cancelled. The current statement is relayed, and the next one queries again. */
    CONTEXT_QUERY_CANCELLED,
};

/* A zeroed struct is a tracker with no context. */
struct context_tracker {
    enum context_state state; /* changed only by set_state */
    struct session_context
        *context; /* retained; the last one reported, or nullptr if it is unknown */
    uint64_t catalog_generation;
    bool has_temporary_schema; /* so the query must list the temporary objects */

    /* Connection pools send the same SET or RESET at every checkout, and repeating one changes
     * nothing. These are the hashes of the last Query that changed the context, if it only assigned
     * settings: while it is outstanding, and once it has succeeded. 0 means none. */
    uint64_t pending_set_hash;
    uint64_t last_set_hash;
};

void context_tracker_free(struct context_tracker *tracker);

void context_tracker_begin_query(struct context_tracker *tracker, const struct catalog *catalog);
/* `text` is the JSON that the query returned. */
void context_tracker_complete_query(struct context_tracker *tracker, struct bytes text);
void context_tracker_fail_query(struct context_tracker *tracker, bool is_cancelled);

/* Call for each relayed request. `effects` is the set of enum effect that it has, or for a Parse,
 * that its statement has. */
void context_tracker_record_request(struct context_tracker *tracker, const struct message *request,
                                    unsigned effects, bool is_server_idle);
/* Call for each ErrorResponse and each ReadyForQuery. */
void context_tracker_record_error(struct context_tracker *tracker);
void context_tracker_record_ready(struct context_tracker *tracker, char transaction_status);

/* Whether no query is needed. tracker->context can be nullptr even so. */
static inline bool context_tracker_is_current(const struct context_tracker *tracker,
                                              const struct catalog *catalog)
{
    return tracker->state != CONTEXT_STALE && tracker->catalog_generation == catalog->generation;
}
