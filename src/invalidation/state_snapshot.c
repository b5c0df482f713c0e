/*
 * A snapshot consists of: the server instance id, the delivered LSN, the summary with its size, a
 * pair (3-byte index, LSN) for each used element of key_lsns, and a checksum. A summary is a
 * sequence of records.
 */
#include "invalidation/state_snapshot.h"

#include "base/hash.h"
#include "invalidation/lsn.h"
#include "protocol/codec.h"

#include <endian.h>

/* Change it together with the layout, or with the mapping from a row key to its index. */
static constexpr uint64_t CHECKSUM_SEED = (uint64_t)INVALIDATION_TABLE_SIZE << 8 | 1;
static constexpr size_t KEY_INDEX_SIZE = 3;
static constexpr size_t RECORD_SIZE = 3 * sizeof(uint64_t);

/* Describes a table or a keyspace. */
struct record {
    uint64_t id;
    uint64_t tracked_since_lsn;
    uint64_t changed_lsn; /* 0 for a keyspace */
};

/* `keyspace` is 0 for the table's own record. */
static uint64_t compute_record_id(const struct table *table, uint64_t keyspace)
{
    return hash_stable(digest_bytes(&table->fingerprint), keyspace);
}

static bool is_tracked(const struct database_state *state, const struct table *table)
{
    return state->tables[table->index].tracked_since_lsn != LSN_UNKNOWN;
}

static void add_record(struct buffer *out, struct record record)
{
    wire_add_u64(out, record.id);
    wire_add_u64(out, record.tracked_since_lsn);
    wire_add_u64(out, record.changed_lsn);
}

static struct record read_record(struct cursor *cursor)
{
    struct record record;
    record.id = cursor_read_u64(cursor);
    record.tracked_since_lsn = cursor_read_u64(cursor);
    record.changed_lsn = cursor_read_u64(cursor);
    return record;
}

/* Maps each record's serialized id to the record's address in `summary`. */
static struct map index_records(struct bytes summary)
{
    struct map records = {};
    for (size_t offset = 0; offset + RECORD_SIZE <= summary.size; offset += RECORD_SIZE)
        map_put(&records, (struct bytes){summary.data + offset, sizeof(uint64_t)},
                (char *)summary.data + offset);
    return records;
}

static bool find_record(const struct map *records, uint64_t id, struct record *record)
{
    uint64_t key = htobe64(id);
    const char *data = map_get(records, (struct bytes){(const char *)&key, sizeof key});
    if (!data)
        return false;
    struct cursor cursor = cursor_from_bytes((struct bytes){data, RECORD_SIZE});
    *record = read_record(&cursor);
    return true;
}

/* A keyspace is tracked no longer than its table. */
static struct record get_keyspace_record(const struct database_state *state,
                                         const struct resolved_prefix *resolved_prefix)
{
    return (struct record){
        .id = compute_record_id(resolved_prefix->table, resolved_prefix->keyspace),
        .tracked_since_lsn =
            lsn_max(state->keyspaces[resolved_prefix->index].tracked_since_lsn,
                    state->tables[resolved_prefix->table->index].tracked_since_lsn),
    };
}

void state_snapshot_summarize(struct buffer *out, const struct database_state *state)
{
    const struct catalog *catalog = state->catalog;
    for (size_t i = 0; i < catalog->table_count; i++)
        if (is_tracked(state, &catalog->tables[i]))
            add_record(out, (struct record){compute_record_id(&catalog->tables[i], 0),
                                            state->tables[i].tracked_since_lsn,
                                            state->tables[i].changed_lsn});
    for (size_t i = 0; i < catalog->resolved_prefix_count; i++) {
        const struct resolved_prefix *resolved_prefix = &catalog->resolved_prefixes[i];
        if (resolved_prefix_needs_stream(resolved_prefix) &&
            is_tracked(state, resolved_prefix->table))
            add_record(out, get_keyspace_record(state, resolved_prefix));
    }
}

enum snapshot_usefulness state_snapshot_evaluate(const struct database_state *state,
                                                 struct bytes peer_summary)
{
    struct buffer summary = {};
    enum snapshot_usefulness usefulness = SNAPSHOT_USELESS;
    state_snapshot_summarize(&summary, state);
    struct map peer_records = index_records(peer_summary);
    for (struct cursor cursor = cursor_from_bytes(buffer_bytes(&summary));
         cursor.rest.size > 0 && usefulness != SNAPSHOT_TOO_EARLY;) {
        struct record local = read_record(&cursor);
        struct record peer;
        if (find_record(&peer_records, local.id, &peer) &&
            local.tracked_since_lsn < peer.tracked_since_lsn)
            usefulness = state->invalidation_table->visible_lsn >= peer.tracked_since_lsn
                             ? SNAPSHOT_USEFUL
                             : SNAPSHOT_TOO_EARLY;
    }
    map_clear(&peer_records, nullptr);
    buffer_free(&summary);
    return usefulness;
}

void state_snapshot_write(struct buffer *out, const struct database_state *state,
                          uint64_t delivered_lsn)
{
    if (!state->invalidation_table)
        return;
    struct buffer summary = {};
    state_snapshot_summarize(&summary, state);
    wire_add_u64(out, state->catalog->server_instance_id);
    wire_add_u64(out, delivered_lsn);
    wire_add_value(out, buffer_bytes(&summary));
    buffer_free(&summary);
    for (size_t i = 0; i < INVALIDATION_TABLE_SIZE; i++) {
        uint64_t lsn =
            atomic_load_explicit(&state->invalidation_table->key_lsns[i], memory_order_relaxed);
        if (lsn != 0) {
            wire_add_number(out, i, KEY_INDEX_SIZE);
            wire_add_u64(out, lsn);
        }
    }
    wire_add_u64(out, hash_stable(buffer_bytes(out), CHECKSUM_SEED));
}

/* Returns what precedes the checksum, or no bytes if the checksum is wrong. */
static struct bytes verify_checksum(struct bytes snapshot)
{
    struct cursor cursor = cursor_from_bytes(snapshot);
    struct bytes content = cursor_read_bytes(&cursor, snapshot.size - sizeof(uint64_t));
    return cursor_read_u64(&cursor) == hash_stable(content, CHECKSUM_SEED) ? content
                                                                           : bytes_from_string("");
}

/* Returns whether the keyspace is now tracked from an earlier LSN. Otherwise it stores the bound
 * that its table imposes, because the table's is about to be lowered. */
static bool merge_keyspace(struct database_state *state,
                           const struct resolved_prefix *resolved_prefix,
                           const struct map *peer_records, uint64_t peer_delivered_lsn)
{
    struct record local = get_keyspace_record(state, resolved_prefix);
    struct record peer;
    bool is_extended = local.tracked_since_lsn <= peer_delivered_lsn &&
                       find_record(peer_records, local.id, &peer) &&
                       peer.tracked_since_lsn < local.tracked_since_lsn;
    state->keyspaces[resolved_prefix->index].tracked_since_lsn =
        is_extended ? peer.tracked_since_lsn : local.tracked_since_lsn;
    return is_extended;
}

/* A keyspace's record is used only with its table's, whose changed_lsn covers all of its keys. */
static bool merge_table(struct database_state *state, const struct table *table,
                        const struct map *peer_records, uint64_t peer_delivered_lsn)
{
    struct table_state *table_state = &state->tables[table->index];
    struct record peer;
    if (table_state->tracked_since_lsn > peer_delivered_lsn ||
        !find_record(peer_records, compute_record_id(table, 0), &peer))
        return false;
    table_state->changed_lsn = lsn_max(table_state->changed_lsn, peer.changed_lsn);
    bool is_extended = false;
    for (const struct resolved_prefix *resolved_prefix = table->first_prefix; resolved_prefix;
         resolved_prefix = resolved_prefix->next_of_table)
        if (resolved_prefix_needs_stream(resolved_prefix))
            is_extended |= merge_keyspace(state, resolved_prefix, peer_records, peer_delivered_lsn);
    if (peer.tracked_since_lsn >= table_state->tracked_since_lsn)
        return is_extended;
    /* Written last, because concurrent readers read it first. */
    table_state->tracked_since_lsn = peer.tracked_since_lsn;
    return true;
}

enum snapshot_usefulness state_snapshot_merge(struct database_state *state, uint64_t delivered_lsn,
                                              struct bytes snapshot)
{
    struct cursor cursor = cursor_from_bytes(verify_checksum(snapshot));
    uint64_t server_instance_id = cursor_read_u64(&cursor);
    uint64_t peer_delivered_lsn = cursor_read_u64(&cursor);
    struct bytes peer_summary = cursor_read_bytes(&cursor, cursor_read_u32(&cursor));
    if (cursor.failed || !state->invalidation_table ||
        server_instance_id != state->catalog->server_instance_id)
        return SNAPSHOT_USELESS;
    /* The local stream overwrites LSNs, so it would lower those of changes that it has not reached.
     */
    if (peer_delivered_lsn > delivered_lsn)
        return SNAPSHOT_TOO_EARLY;
    while (cursor.rest.size > 0) {
        size_t index = cursor_read_number(&cursor, KEY_INDEX_SIZE) % INVALIDATION_TABLE_SIZE;
        _Atomic uint64_t *key_lsn = &state->invalidation_table->key_lsns[index];
        *key_lsn = lsn_max(*key_lsn, cursor_read_u64(&cursor));
    }
    struct map peer_records = index_records(peer_summary);
    bool is_extended = false;
    for (size_t i = 0; i < state->catalog->table_count; i++)
        is_extended |=
            merge_table(state, &state->catalog->tables[i], &peer_records, peer_delivered_lsn);
    map_clear(&peer_records, nullptr);
    return is_extended ? SNAPSHOT_USEFUL : SNAPSHOT_USELESS;
}
