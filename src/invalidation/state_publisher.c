#include "invalidation/state_publisher.h"

#include "base/epoch.h"
#include "base/hash.h"
#include "base/memory.h"

#include <string.h>

/* The new state tracks no table. */
static struct database_state *create_state(struct catalog *catalog,
                                           struct invalidation_table *invalidation_table)
{
    struct database_state *state = memory_new(sizeof *state);
    state->catalog = catalog;
    state->invalidation_table = invalidation_table;
    state->tables = memory_new((catalog->table_count + 1) * sizeof *state->tables);
    state->keyspaces = memory_new((catalog->resolved_prefix_count + 1) * sizeof *state->keyspaces);
    for (size_t i = 0; i < catalog->table_count; i++) {
        state->tables[i].tracked_since_lsn = LSN_UNKNOWN;
        state->tables[i].awaits_old_transactions =
            invalidation_table && !catalog->tables[i].unpublished_reason;
    }
    if (invalidation_table)
        invalidation_table->reference_count++;
    return state;
}

static void free_state(void *object)
{
    struct database_state *state = object;
    if (state->invalidation_table && --state->invalidation_table->reference_count == 0)
        free(state->invalidation_table);
    catalog_release(state->catalog);
    free(state->tables);
    free(state->keyspaces);
    free(state);
}

static void publish_state(struct state_publisher *publisher, struct database_state *state)
{
    struct database_state *old_state = atomic_exchange(&publisher->current, state);
    if (!old_state)
        return;
    for (size_t i = 0; i < old_state->catalog->resolved_prefix_count; i++)
        keyspace_state_drop_filter(&old_state->keyspaces[i]);
    epoch_retire(old_state, free_state);
}

static void inherit_table(struct database_state *state, const struct table *table,
                          const struct database_state *old_state, uint64_t delivered_lsn)
{
    struct table_state *table_state = &state->tables[table->index];
    const struct table *old_table = catalog_find_table_by_oid(old_state->catalog, table->oid);
    if (!old_table || !table_state->awaits_old_transactions)
        return;
    const struct table_state *old_table_state = &old_state->tables[old_table->index];
    uint64_t old_lsn = old_table_state->tracked_since_lsn;
    if (old_lsn == LSN_UNKNOWN ||
        strcmp(old_table->publication_fingerprint, table->publication_fingerprint) != 0)
        return;
    bool is_unchanged = digest_equal(&old_table->fingerprint, &table->fingerprint);
    table_state->awaits_old_transactions = false;
    table_state->tracked_since_lsn = is_unchanged ? old_lsn : delivered_lsn;
    table_state->changed_lsn = old_table_state->changed_lsn;
}

static bool can_inherit_filter(const struct resolved_prefix *new_prefix,
                               const struct resolved_prefix *old_prefix)
{
    return resolved_prefix_needs_filter(new_prefix) &&
           digest_equal(&old_prefix->key_fingerprint, &new_prefix->key_fingerprint) &&
           strcmp(old_prefix->prefix->name, new_prefix->prefix->name) == 0 &&
           old_prefix->prefix->bloom_false_positives == new_prefix->prefix->bloom_false_positives;
}

static void inherit_keyspace(struct database_state *state, const struct resolved_prefix *new_prefix,
                             struct database_state *old_state, uint64_t delivered_lsn)
{
    struct keyspace_state *keyspace = &state->keyspaces[new_prefix->index];
    if (!resolved_prefix_needs_stream(new_prefix))
        return;
    keyspace->tracked_since_lsn = delivered_lsn;
    const struct table *old_table =
        catalog_find_table_by_oid(old_state->catalog, new_prefix->table->oid);
    for (const struct resolved_prefix *old_prefix = old_table ? old_table->first_prefix : nullptr;
         old_prefix; old_prefix = old_prefix->next_of_table) {
        struct keyspace_state *old_keyspace = &old_state->keyspaces[old_prefix->index];
        if (!resolved_prefix_needs_stream(old_prefix) ||
            old_prefix->keyspace != new_prefix->keyspace)
            continue;
        bool is_same_table =
            digest_equal(&old_prefix->table->fingerprint, &new_prefix->table->fingerprint);
        if (is_same_table)
            keyspace->tracked_since_lsn = old_keyspace->tracked_since_lsn;
        if (!can_inherit_filter(new_prefix, old_prefix))
            continue;
        keyspace->filter = atomic_exchange(&old_keyspace->filter, nullptr);
        keyspace->pending_filter = old_keyspace->pending_filter;
        /* A change to the table, such as a GRANT, may have removed the cause of a failed scan. */
        if (is_same_table || old_keyspace->scan_interruption != SCAN_FAILED) {
            keyspace->next_scan_at = old_keyspace->next_scan_at;
            keyspace->scan_interruption = old_keyspace->scan_interruption;
        }
    }
}

void state_publisher_set_catalog(struct state_publisher *publisher, struct catalog *catalog,
                                 uint64_t delivered_lsn)
{
    struct database_state *old_state = publisher->current;
    struct database_state *state =
        create_state(catalog, old_state ? old_state->invalidation_table : nullptr);
    state->has_stream_failed = old_state && old_state->has_stream_failed;
    if (old_state && old_state->invalidation_table) {
        for (size_t i = 0; i < catalog->table_count; i++)
            inherit_table(state, &catalog->tables[i], old_state, delivered_lsn);
        for (size_t i = 0; i < catalog->resolved_prefix_count; i++)
            inherit_keyspace(state, &catalog->resolved_prefixes[i], old_state, delivered_lsn);
    }
    publish_state(publisher, state);
}

struct invalidation_table *state_publisher_start_stream(struct state_publisher *publisher)
{
    const struct database_state *old_state = publisher->current;
    struct invalidation_table *table = memory_new(sizeof *table);
    publish_state(publisher, create_state(catalog_retain(old_state->catalog), table));
    return table;
}

void state_publisher_stop_stream(struct state_publisher *publisher, bool has_failed)
{
    const struct database_state *old_state = publisher->current;
    if (!old_state ||
        (!old_state->invalidation_table && old_state->has_stream_failed == has_failed))
        return;
    struct database_state *state = create_state(catalog_retain(old_state->catalog), nullptr);
    state->has_stream_failed = has_failed;
    publish_state(publisher, state);
}
