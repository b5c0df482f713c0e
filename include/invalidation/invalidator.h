/*
 * Turns pgoutput messages into invalidation LSNs and Bloom filter keys.
 *
 * PostgreSQL streams a large transaction in blocks before it commits, interleaved with others. So
 * the changes of every transaction are summarized as they arrive, applied at its commit and
 * discarded at its abort. Those of an aborted subtransaction stay in the summary, which costs
 * misses.
 */
#pragma once

#include "invalidation/database_state.h"
#include "invalidation/pgoutput.h"

/* These bound the memory of the summaries. */
struct invalidator_limits {
    /* Past either of these, the commit invalidates all keys of the prefix that exceeded it. */
    size_t keys_per_transaction;
    size_t streamed_keys; /* in all open streamed transactions together */
    /* In all open transactions together. Past it, the commit invalidates every table. */
    size_t relations;
};

constexpr struct invalidator_limits INVALIDATOR_DEFAULT_LIMITS = {
    .keys_per_transaction = 1 << 18,
    .streamed_keys = 1 << 20,
    .relations = 1 << 15,
};

struct invalidator_callbacks {
    /* A transaction is about to be applied whose relations the catalog may not describe yet. */
    void (*on_catalog_outdated)(void *owner);
    /* The invalidations of a transaction have been written to the database state. */
    void (*on_commit_applied)(void *owner, const struct pgoutput_message *commit);
};

struct invalidator *invalidator_new(struct invalidator_limits limits,
                                    const struct invalidator_callbacks *callbacks, void *owner);
/* Forgets all relations and open transactions. */
void invalidator_reset(struct invalidator *invalidator);
/* Returns false if `input` is malformed or out of sequence; the caller must then reset. */
[[nodiscard]] bool invalidator_handle_message(struct invalidator *invalidator,
                                              struct database_state *state, struct bytes input);
/* Whether the last Begin still lacks its Commit. Open streamed transactions do not count. */
bool invalidator_is_receiving_commit(const struct invalidator *invalidator);
