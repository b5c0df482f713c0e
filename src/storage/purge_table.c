#include "storage/purge_table.h"

#include "base/atomics.h"
#include "base/clock.h"
#include "base/hash.h"
#include "base/memory.h"
#include "protocol/codec.h"

#include <sys/param.h>

/* Peer messages carry slot numbers, so this layout is part of their format. */
static constexpr uint32_t KEY_SLOT_COUNT = 1 << 17;
static constexpr uint32_t PREFIX_SLOT_COUNT = 1 << 16;
static constexpr uint32_t GLOBAL_SLOT = KEY_SLOT_COUNT + PREFIX_SLOT_COUNT;
static constexpr uint32_t SLOT_COUNT = GLOBAL_SLOT + 1;

struct purge_table {
    _Atomic int64_t latest_time; /* 0 before the first purge */
    _Atomic int64_t times[SLOT_COUNT];
    /* A slot's bit is set after its time is raised, and cleared before its time is read. */
    _Atomic uint64_t unsent_bits[SLOT_COUNT / 64 + 1];
};

struct purge_table *purge_table_new()
{
    return memory_new(sizeof(struct purge_table));
}

static size_t get_key_slot(uint64_t prefix_hash, struct bytes row_key)
{
    return hash_stable(row_key, prefix_hash) % KEY_SLOT_COUNT;
}

static size_t get_prefix_slot(uint64_t prefix_hash)
{
    return KEY_SLOT_COUNT + prefix_hash % PREFIX_SLOT_COUNT;
}

static void mark_unsent(struct purge_table *table, size_t slot)
{
    table->unsent_bits[slot / 64] |= UINT64_C(1) << slot % 64;
}

static void mark_sent(struct purge_table *table, size_t slot)
{
    table->unsent_bits[slot / 64] &= ~(UINT64_C(1) << slot % 64);
}

static void raise_time(struct purge_table *table, size_t slot, int64_t time)
{
    atomic_store_max(&table->latest_time, time);
    atomic_store_max(&table->times[slot], time);
}

static void purge_slot(struct purge_table *table, size_t slot)
{
    raise_time(table, slot, clock_read(CLOCK_REALTIME));
    mark_unsent(table, slot);
}

void purge_table_purge_key(struct purge_table *table, uint64_t prefix_hash, struct bytes row_key)
{
    purge_slot(table, get_key_slot(prefix_hash, row_key));
}

void purge_table_purge_prefix(struct purge_table *table, uint64_t prefix_hash)
{
    purge_slot(table, get_prefix_slot(prefix_hash));
}

void purge_table_purge_all(struct purge_table *table)
{
    purge_slot(table, GLOBAL_SLOT);
}

static int64_t get_later_time(const struct purge_table *table, size_t slot, int64_t time)
{
    int64_t slot_time = table->times[slot];
    return MAX(slot_time, time);
}

int64_t purge_table_get_time(const struct purge_table *table, uint64_t prefix_hash,
                             struct bytes row_keys, int64_t not_before)
{
    if (table->latest_time == 0 || table->latest_time < not_before)
        return 0;
    int64_t time = get_later_time(table, get_prefix_slot(prefix_hash), table->times[GLOBAL_SLOT]);
    for (struct cursor cursor = cursor_from_bytes(row_keys); cursor.rest.size > 0;)
        time = get_later_time(table, get_key_slot(prefix_hash, cursor_read_value(&cursor)), time);
    return time;
}

bool purge_table_take_unsent(struct purge_table *table, uint32_t *slot, int64_t *time)
{
    for (uint32_t word = *slot / 64; table->latest_time != 0 && word <= SLOT_COUNT / 64; word++) {
        uint64_t bits = table->unsent_bits[word];
        if (bits == 0)
            continue;
        *slot = word * 64 + __builtin_ctzll(bits);
        mark_sent(table, *slot);
        *time = table->times[*slot];
        return true;
    }
    return false;
}

void purge_table_mark_all_unsent(struct purge_table *table)
{
    for (size_t slot = 0; table->latest_time != 0 && slot < SLOT_COUNT; slot++)
        if (table->times[slot] != 0)
            mark_unsent(table, slot);
}

void purge_table_merge(struct purge_table *table, uint32_t slot, int64_t time, bool is_recorded)
{
    if (slot >= SLOT_COUNT)
        return;
    /* A time in the future would keep the slot's entries out of the cache until then. */
    int64_t now = clock_read(CLOCK_REALTIME);
    raise_time(table, slot, MIN(time, now));
    if (!is_recorded)
        return;
    mark_sent(table, slot);
    if (table->times[slot] > time)
        mark_unsent(table, slot);
}
