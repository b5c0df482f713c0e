#include "invalidation/database_state.h"

#include "base/epoch.h"

/* Filters are built one at a time, in the order of the prefixes. Start-up waits for the first ones
 * only, since each scan has a fixed cost for its connections and for each partition. */
static constexpr size_t MAX_AWAITED_FILTERS = 32;
static constexpr size_t MAX_AWAITED_PARTITIONS = 256;

uint64_t database_state_get_required_lsn(const struct database_state *state,
                                         const struct resolved_prefix *resolved_prefix,
                                         const uint64_t *key_hashes, size_t key_count,
                                         const struct table *const *tables, size_t table_count)
{
    const struct table_state *keyed_table = &state->tables[resolved_prefix->table->index];
    /* Merging a state snapshot lowers the table's tracked_since_lsn last, so it is read first. */
    uint64_t lsn = keyed_table->tracked_since_lsn;
    lsn = lsn_max(lsn, state->keyspaces[resolved_prefix->index].tracked_since_lsn);
    for (size_t i = 0; i < key_count && keyed_table->changed_lsn > lsn; i++)
        lsn = lsn_max(lsn,
                      state->invalidation_table->key_lsns[key_hashes[i] % INVALIDATION_TABLE_SIZE]);
    for (size_t i = 0; i < table_count; i++) {
        const struct table_state *table = &state->tables[tables[i]->index];
        lsn = lsn_max(lsn, table->tracked_since_lsn);
        lsn = lsn_max(lsn, table->changed_lsn);
    }
    return lsn;
}

bool database_state_is_caching(const struct database_state *state,
                               const struct resolved_prefix *resolved_prefix)
{
    return resolved_prefix_is_usable(resolved_prefix) &&
           (resolved_prefix->prefix->consistency == CONSISTENCY_UNTIL_EXPIRY ||
            state->tables[resolved_prefix->table->index].tracked_since_lsn != LSN_UNKNOWN);
}

bool database_state_is_initialized(const struct database_state *state)
{
    size_t filter_count = 0;
    size_t partition_count = 0;
    for (size_t i = 0; i < state->catalog->resolved_prefix_count && !state->has_stream_failed;
         i++) {
        const struct resolved_prefix *resolved_prefix = &state->catalog->resolved_prefixes[i];
        const struct keyspace_state *keyspace = &state->keyspaces[i];
        if (resolved_prefix_needs_stream(resolved_prefix) &&
            !database_state_is_caching(state, resolved_prefix))
            return false;
        if (!resolved_prefix_needs_filter(resolved_prefix))
            continue;
        filter_count++;
        partition_count += resolved_prefix->table->child_count;
        if (filter_count <= MAX_AWAITED_FILTERS && partition_count <= MAX_AWAITED_PARTITIONS &&
            !keyspace->filter && keyspace->scan_interruption == SCAN_NOT_INTERRUPTED)
            return false;
    }
    return true;
}

bool database_state_awaits_old_transactions(const struct database_state *state)
{
    for (size_t i = 0; i < state->catalog->table_count; i++)
        if (state->tables[i].awaits_old_transactions)
            return true;
    return false;
}

void database_state_start_tracking(struct database_state *state, uint64_t lsn)
{
    for (size_t i = 0; i < state->catalog->table_count; i++) {
        if (state->tables[i].awaits_old_transactions)
            state->tables[i].tracked_since_lsn = lsn;
        state->tables[i].awaits_old_transactions = false;
    }
}

void keyspace_state_drop_filter(struct keyspace_state *keyspace)
{
    struct bloom_filter *filter = atomic_exchange(&keyspace->filter, nullptr);
    if (filter)
        epoch_retire(filter, bloom_filter_free);
    keyspace->pending_filter = nullptr;
}
