/*
 * Each slot is one 64-bit word with a key's tag and its count in the current period. A key with a
 * different tag decrements the count, and replaces the tag when the count reaches 0, so rare keys
 * cannot displace a frequent one. A hot key is no longer counted, so its readers write nothing.
 * Concurrent updates may lose a count.
 */
#include "cache/hot_key_detector.h"

#include "base/clock.h"
#include "base/memory.h"
#include "protocol/codec.h"

#include <sys/param.h>

static constexpr size_t SLOT_COUNT = 1 << 17;
static constexpr unsigned MAX_TAG = (1 << 14) - 1;
static constexpr unsigned MAX_COUNT = (1 << 16) - 1;
/* Slots hold time in ticks, modulo TICK_MODULUS. */
static constexpr int64_t TICK_DURATION = 50 * MILLISECOND;
static constexpr unsigned TICK_MODULUS = 1 << 18;
static constexpr unsigned MAX_PERIOD = TICK_MODULUS / 2;
static constexpr size_t MAX_EXPORTED_KEYS = 4096;
static constexpr size_t EXPORTED_KEY_SIZE = 3 + 2 + 2 + 3;

union count_slot {
    uint64_t word;
    struct {
        unsigned tag : 14;
        unsigned period_end : 18;
        unsigned count : 16;
        unsigned unexported_count : 16;
    };
};

struct hot_key_detector {
    _Atomic uint64_t slots[SLOT_COUNT];
};

struct hot_key_detector *hot_key_detector_new()
{
    return memory_new(sizeof(struct hot_key_detector));
}

static union count_slot load_slot(const struct hot_key_detector *detector, size_t index)
{
    return (union count_slot){atomic_load_explicit(&detector->slots[index], memory_order_relaxed)};
}

static void store_slot(struct hot_key_detector *detector, size_t index, union count_slot slot)
{
    atomic_store_explicit(&detector->slots[index], slot.word, memory_order_relaxed);
}

static unsigned get_current_tick()
{
    return (unsigned)(clock_wall() / TICK_DURATION % TICK_MODULUS);
}

/* Returns 0 if the slot is empty or its period is over. */
static unsigned get_remaining_ticks(union count_slot slot, unsigned now)
{
    unsigned remaining = (slot.period_end - now) % TICK_MODULUS;
    return slot.count > 0 && remaining <= MAX_PERIOD ? remaining : 0;
}

static union count_slot add_count(union count_slot slot, unsigned tag, unsigned count,
                                  unsigned period, unsigned now)
{
    bool is_live = get_remaining_ticks(slot, now) > 0;
    if (is_live && slot.tag != tag && slot.count > count) {
        slot.count = (slot.count - count) & MAX_COUNT;
        return slot;
    }
    if (!is_live || slot.tag != tag)
        slot = (union count_slot){.tag = tag & MAX_TAG,
                                  .period_end = (now + period) & (TICK_MODULUS - 1)};
    slot.count = MIN(slot.count + count, MAX_COUNT) & MAX_COUNT;
    return slot;
}

bool hot_key_detector_record_read(struct hot_key_detector *detector, uint64_t key_hash,
                                  struct rate threshold)
{
    unsigned tag = (unsigned)(key_hash >> 50);
    unsigned now = get_current_tick();
    unsigned min_count = MIN(threshold.count, MAX_COUNT);
    int64_t period = threshold.period / TICK_DURATION + 1;
    union count_slot slot = load_slot(detector, key_hash % SLOT_COUNT);
    if (get_remaining_ticks(slot, now) > period)
        slot.count = 0;
    if (slot.tag == tag && slot.count >= min_count && get_remaining_ticks(slot, now) > 0)
        return true;
    slot = add_count(slot, tag, 1, (unsigned)MIN(period, MAX_PERIOD), now);
    if (slot.tag == tag && slot.unexported_count < MAX_COUNT)
        slot.unexported_count++;
    store_slot(detector, key_hash % SLOT_COUNT, slot);
    return slot.tag == tag && slot.count >= min_count;
}

static unsigned get_unexported_count(union count_slot slot, unsigned now)
{
    return get_remaining_ticks(slot, now) > 0 ? slot.unexported_count : 0;
}

/* Returns the lowest power of two that at most MAX_EXPORTED_KEYS counts reach. */
static unsigned get_export_threshold(const struct hot_key_detector *detector, unsigned now)
{
    size_t slots_by_magnitude[16] = {};
    for (size_t i = 0; i < SLOT_COUNT; i++) {
        unsigned count = get_unexported_count(load_slot(detector, i), now);
        if (count > 0)
            slots_by_magnitude[31 - __builtin_clz(count)]++;
    }
    unsigned magnitude = 15;
    size_t total = slots_by_magnitude[magnitude];
    while (magnitude > 0 && (total += slots_by_magnitude[magnitude - 1]) <= MAX_EXPORTED_KEYS)
        magnitude--;
    return 1U << magnitude;
}

void hot_key_detector_export(struct hot_key_detector *detector, struct buffer *out)
{
    unsigned now = get_current_tick();
    unsigned threshold = get_export_threshold(detector, now);
    for (size_t i = 0; i < SLOT_COUNT; i++) {
        union count_slot slot = load_slot(detector, i);
        if (get_unexported_count(slot, now) < threshold)
            continue;
        wire_add_number(out, i, 3);
        wire_add_u16(out, slot.tag);
        wire_add_u16(out, slot.unexported_count);
        wire_add_number(out, get_remaining_ticks(slot, now), 3);
        slot.unexported_count = 0;
        store_slot(detector, i, slot);
    }
}

void hot_key_detector_import(struct hot_key_detector *detector, struct bytes counts)
{
    unsigned now = get_current_tick();
    for (struct cursor cursor = cursor_from_bytes(counts); cursor.rest.size >= EXPORTED_KEY_SIZE;) {
        size_t index = cursor_read_number(&cursor, 3) % SLOT_COUNT;
        unsigned tag = cursor_read_u16(&cursor);
        unsigned count = cursor_read_u16(&cursor);
        unsigned period = (unsigned)cursor_read_number(&cursor, 3) % (MAX_PERIOD + 1);
        store_slot(detector, index, add_count(load_slot(detector, index), tag, count, period, now));
    }
}
