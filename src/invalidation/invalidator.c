#include "invalidation/invalidator.h"

#include "base/map.h"
#include "base/memory.h"
#include "invalidation/bloom_filter.h"
#include "invalidation/relation_map.h"

/* The keys of one prefix that a transaction has changed in one relation. */
struct key_summary {
    uint64_t keyspace;
    size_t prefix_index;
    /* Below the relation's `row_count` if the catalog lacked this prefix for some rows. */
    size_t row_count;
    size_t removed_count;
    uint64_t *hashes;
    size_t hash_count;
    /* Nonzero once a limit was reached. From then on hashes go straight to the Bloom filters. */
    uint64_t overflow_id;
    bool has_unknown_key;
    bool may_add_unknown_key;
};

struct relation_summary {
    uint32_t oid;
    size_t row_count;
    bool is_truncated;
    struct key_summary *keys;
    size_t key_summary_count;
};

struct transaction {
    uint32_t xid;
    struct map relations; /* struct relation_summary by OID */
    size_t hash_count;
    bool has_relation_message;
    bool exceeds_relation_limit;
};

struct invalidator {
    struct invalidator_limits limits;
    const struct invalidator_callbacks *callbacks;
    void *owner;
    struct pgoutput_decoder decoder;
    struct relation_map relation_map;
    struct map transactions; /* the open ones, by xid */
    size_t hash_count;       /* in all of them */
    size_t relation_count;
    uint64_t last_overflow_id;
    struct pgoutput_tuple old_tuple; /* scratch space */
    struct pgoutput_tuple new_tuple;
};

static void free_relation_summary(void *object)
{
    struct relation_summary *summary = object;
    for (size_t i = 0; i < summary->key_summary_count; i++)
        free(summary->keys[i].hashes);
    free(summary->keys);
    free(summary);
}

static void free_transaction(void *object)
{
    struct transaction *transaction = object;
    map_clear(&transaction->relations, free_relation_summary);
    free(transaction);
}

static void discard_transaction(struct invalidator *invalidator, uint32_t xid)
{
    struct transaction *transaction = map_remove(&invalidator->transactions, get_id_bytes(&xid));
    if (!transaction)
        return;
    invalidator->hash_count -= transaction->hash_count;
    invalidator->relation_count -= transaction->relations.count;
    free_transaction(transaction);
}

static struct transaction *ensure_transaction(struct invalidator *invalidator, uint32_t xid)
{
    struct transaction *transaction = map_get(&invalidator->transactions, get_id_bytes(&xid));
    if (!transaction) {
        transaction = memory_new(sizeof *transaction);
        transaction->xid = xid;
        map_put(&invalidator->transactions, get_id_bytes(&transaction->xid), transaction);
    }
    return transaction;
}

/* Returns nullptr if the relation limit is reached. */
static struct relation_summary *ensure_relation_summary(struct invalidator *invalidator,
                                                        struct transaction *transaction,
                                                        uint32_t oid)
{
    struct relation_summary *summary = map_get(&transaction->relations, get_id_bytes(&oid));
    if (summary)
        return summary;
    if (invalidator->relation_count >= invalidator->limits.relations) {
        transaction->exceeds_relation_limit = true;
        return nullptr;
    }
    summary = memory_new(sizeof *summary);
    summary->oid = oid;
    map_put(&transaction->relations, get_id_bytes(&summary->oid), summary);
    invalidator->relation_count++;
    return summary;
}

static struct key_summary *ensure_key_summary(struct relation_summary *summary,
                                              const struct resolved_prefix *resolved_prefix)
{
    for (size_t i = 0; i < summary->key_summary_count; i++)
        if (summary->keys[i].keyspace == resolved_prefix->keyspace &&
            summary->keys[i].prefix_index == resolved_prefix->index)
            return &summary->keys[i];
    struct key_summary *keys = ARRAY_PUSH(summary->keys, summary->key_summary_count);
    *keys = (struct key_summary){.keyspace = resolved_prefix->keyspace,
                                 .prefix_index = resolved_prefix->index};
    return keys;
}

static void add_to_filters(struct keyspace_state *keyspace, const uint64_t *hashes,
                           size_t hash_count)
{
    for (size_t i = 0; i < hash_count; i++) {
        bloom_filter_add(keyspace->filter, hashes[i]);
        bloom_filter_add(keyspace->pending_filter, hashes[i]);
    }
}

static void record_overflow(struct bloom_filter *filter, uint64_t overflow_id)
{
    if (filter && filter->capacity > 0 && filter->first_overflow_id == 0)
        filter->first_overflow_id = overflow_id;
}

/* Whether `filter` was created after the overflow, and so lacks the hashes added before commit. */
static bool has_missed_overflow(const struct bloom_filter *filter, uint64_t overflow_id)
{
    return filter && overflow_id != 0 &&
           (filter->first_overflow_id == 0 || filter->first_overflow_id > overflow_id);
}

/* Adding uncommitted keys to a Bloom filter is safe: at worst they are false positives. */
static void overflow_to_filters(struct invalidator *invalidator, struct transaction *transaction,
                                struct key_summary *keys, struct keyspace_state *keyspace)
{
    keys->overflow_id = ++invalidator->last_overflow_id;
    keys->has_unknown_key = true;
    record_overflow(keyspace->filter, keys->overflow_id);
    record_overflow(keyspace->pending_filter, keys->overflow_id);
    add_to_filters(keyspace, keys->hashes, keys->hash_count);
    transaction->hash_count -= keys->hash_count;
    invalidator->hash_count -= keys->hash_count;
    free(keys->hashes);
    keys->hashes = nullptr;
    keys->hash_count = 0;
}

static bool is_at_key_limit(const struct invalidator *invalidator,
                            const struct transaction *transaction)
{
    return transaction->hash_count >= invalidator->limits.keys_per_transaction ||
           (invalidator->decoder.state == PGOUTPUT_IN_STREAM_BLOCK &&
            invalidator->hash_count >= invalidator->limits.streamed_keys);
}

static void record_key_change(struct invalidator *invalidator, struct transaction *transaction,
                              struct key_summary *keys, struct keyspace_state *keyspace,
                              const struct key_change *change)
{
    keys->row_count++;
    keys->removed_count += change->removes_key;
    keys->has_unknown_key |= change->has_unknown_key;
    keys->may_add_unknown_key |= change->may_add_unknown_key;
    for (size_t i = 0; i < change->hash_count; i++) {
        if (keys->overflow_id == 0 && is_at_key_limit(invalidator, transaction))
            overflow_to_filters(invalidator, transaction, keys, keyspace);
        if (keys->overflow_id != 0) {
            add_to_filters(keyspace, &change->hashes[i], 1);
        } else {
            *ARRAY_PUSH(keys->hashes, keys->hash_count) = change->hashes[i];
            transaction->hash_count++;
            invalidator->hash_count++;
        }
    }
}

static bool record_row(struct invalidator *invalidator, struct database_state *state,
                       const struct pgoutput_message *message)
{
    struct pgoutput_tuple *old_tuple = &invalidator->old_tuple;
    struct pgoutput_tuple *new_tuple = &invalidator->new_tuple;
    const struct mapped_relation *relation =
        relation_map_find(&invalidator->relation_map, state->catalog, message->relation_oid);
    if (!relation || (relation->layout_count > 0 &&
                      !pgoutput_decode_tuples(message->payload, old_tuple, new_tuple)))
        return false;
    struct transaction *transaction = ensure_transaction(invalidator, message->xid);
    struct relation_summary *summary =
        ensure_relation_summary(invalidator, transaction, relation->oid);
    if (!summary)
        return true;
    summary->row_count++;
    for (size_t i = 0; i < relation->layout_count; i++) {
        const struct key_layout *layout = &relation->layouts[i];
        struct key_change change = relation_map_extract_keys(&invalidator->relation_map, layout,
                                                             message->type, old_tuple, new_tuple);
        record_key_change(invalidator, transaction,
                          ensure_key_summary(summary, layout->resolved_prefix),
                          &state->keyspaces[layout->resolved_prefix->index], &change);
    }
    return true;
}

static bool record_truncate(struct invalidator *invalidator, const struct database_state *state,
                            const struct pgoutput_message *message)
{
    struct transaction *transaction = ensure_transaction(invalidator, message->xid);
    for (struct cursor cursor = cursor_from_bytes(message->payload); cursor.rest.size > 0;) {
        uint32_t oid = cursor_read_u32(&cursor);
        if (!relation_map_find(&invalidator->relation_map, state->catalog, oid))
            return false;
        struct relation_summary *summary = ensure_relation_summary(invalidator, transaction, oid);
        if (summary)
            summary->is_truncated = true;
    }
    return true;
}

static void invalidate_keys(struct database_state *state, const struct relation_summary *summary,
                            const struct key_summary *keys, uint64_t lsn)
{
    struct keyspace_state *keyspace = &state->keyspaces[keys->prefix_index];
    bool has_missed_rows = keys->row_count != summary->row_count;
    if (has_missed_rows || keys->has_unknown_key || summary->is_truncated)
        keyspace->tracked_since_lsn = lsn;
    else
        for (size_t i = 0; i < keys->hash_count; i++)
            atomic_store_explicit(
                &state->invalidation_table->key_lsns[keys->hashes[i] % INVALIDATION_TABLE_SIZE],
                lsn, memory_order_release);

    if (has_missed_rows || keys->may_add_unknown_key ||
        has_missed_overflow(keyspace->filter, keys->overflow_id))
        keyspace_state_drop_filter(keyspace);
    else if (has_missed_overflow(keyspace->pending_filter, keys->overflow_id))
        keyspace->pending_filter = nullptr;
    add_to_filters(keyspace, keys->hashes, keys->hash_count);
    struct bloom_filter *filter = keyspace->filter;
    if (filter)
        filter->deletion_count += keys->removed_count;
}

/* Uses the current catalog, which may be newer than the one under which the rows arrived. */
static void invalidate_relation(struct invalidator *invalidator, struct database_state *state,
                                struct relation_summary *summary, uint64_t lsn)
{
    const struct mapped_relation *relation =
        relation_map_find(&invalidator->relation_map, state->catalog, summary->oid);
    for (size_t i = 0; i < relation->table_count; i++)
        atomic_store_explicit(&state->tables[relation->table_indexes[i]].changed_lsn, lsn,
                              memory_order_release);
    for (size_t i = 0; i < relation->layout_count; i++)
        invalidate_keys(state, summary,
                        ensure_key_summary(summary, relation->layouts[i].resolved_prefix), lsn);
}

static void invalidate_all(struct database_state *state, uint64_t lsn)
{
    for (size_t i = 0; i < state->catalog->table_count; i++)
        state->tables[i].changed_lsn = lsn;
    for (size_t i = 0; i < state->catalog->resolved_prefix_count; i++) {
        if (resolved_prefix_needs_stream(&state->catalog->resolved_prefixes[i]))
            state->keyspaces[i].tracked_since_lsn = lsn;
        keyspace_state_drop_filter(&state->keyspaces[i]);
    }
}

static void commit_transaction(struct invalidator *invalidator, struct database_state *state,
                               const struct pgoutput_message *message)
{
    const struct transaction *transaction = ensure_transaction(invalidator, message->xid);
    uint64_t lsn = message->commit_lsn + 1;
    /* The relation may belong to a table through DDL that the catalog does not show yet. */
    if (transaction->has_relation_message)
        invalidator->callbacks->on_catalog_outdated(invalidator->owner);
    if (transaction->exceeds_relation_limit)
        invalidate_all(state, lsn);
    struct relation_summary *summary;
    for (size_t cursor = 0; (summary = map_next(&transaction->relations, &cursor));)
        invalidate_relation(invalidator, state, summary, lsn);
    discard_transaction(invalidator, message->xid);
    invalidator->callbacks->on_commit_applied(invalidator->owner, message);
}

bool invalidator_handle_message(struct invalidator *invalidator, struct database_state *state,
                                struct bytes input)
{
    struct pgoutput_message message;
    if (!pgoutput_decode_message(&invalidator->decoder, input, &message))
        return false;
    switch (message.type) {
    case LOGICAL_REP_MSG_RELATION:
        relation_map_put(&invalidator->relation_map, &message);
        ensure_transaction(invalidator, message.xid)->has_relation_message = true;
        return true;
    case LOGICAL_REP_MSG_INSERT:
    case LOGICAL_REP_MSG_UPDATE:
    case LOGICAL_REP_MSG_DELETE:
        return record_row(invalidator, state, &message);
    case LOGICAL_REP_MSG_TRUNCATE:
        return record_truncate(invalidator, state, &message);
    case LOGICAL_REP_MSG_COMMIT:
    case LOGICAL_REP_MSG_STREAM_COMMIT:
        commit_transaction(invalidator, state, &message);
        return true;
    case LOGICAL_REP_MSG_STREAM_ABORT:
        if (!message.is_subtransaction)
            discard_transaction(invalidator, message.xid);
        return true;
    default:
        return true;
    }
}

bool invalidator_is_receiving_commit(const struct invalidator *invalidator)
{
    return invalidator->decoder.state == PGOUTPUT_IN_TRANSACTION;
}

struct invalidator *invalidator_new(struct invalidator_limits limits,
                                    const struct invalidator_callbacks *callbacks, void *owner)
{
    struct invalidator *invalidator = memory_new(sizeof *invalidator);
    invalidator->limits = limits;
    invalidator->callbacks = callbacks;
    invalidator->owner = owner;
    return invalidator;
}

void invalidator_reset(struct invalidator *invalidator)
{
    map_clear(&invalidator->transactions, free_transaction);
    relation_map_clear(&invalidator->relation_map);
    invalidator->decoder = (struct pgoutput_decoder){};
    invalidator->hash_count = invalidator->relation_count = 0;
}
