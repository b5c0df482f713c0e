#include "base/clock.h"
#include "base/epoch.h"
#include "base/memory.h"
#include "seeded_random.h"
#include "storage/local_cache.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

static constexpr size_t MEMORY_LIMIT = 256 << 10;
static constexpr size_t REPLY_SIZE = 400;
/* Several times as many entries as fit. */
static constexpr uint32_t SCAN_LENGTH = 3000;

/* The tier has no destructor, so the tests share one and empty it. This keeps it reachable for
 * LeakSanitizer. */
static struct local_cache *volatile shared_cache;

static int create_cache(void **state)
{
    shared_cache = local_cache_new(MEMORY_LIMIT);
    *state = shared_cache;
    return 0;
}

static int clear_cache(void **state)
{
    local_cache_set_limit(*state, 0);
    local_cache_set_limit(*state, MEMORY_LIMIT);
    epoch_collect();
    return 0;
}

static struct entry *find_key(struct local_cache *cache, uint32_t key)
{
    return local_cache_find(cache, (struct bytes){(const char *)&key, sizeof key});
}

/* `version` is stored as the entry's valid_lsn. The caller releases the result. */
static struct entry *create_entry(uint32_t key, size_t reply_size, uint64_t version)
{
    char *reply = memory_new(reply_size);
    struct entry *entry = entry_new((struct bytes){(const char *)&key, sizeof key},
                                    (struct bytes){reply, reply_size}, 0, 0);
    free(reply);
    entry->validity.valid_lsn = version;
    return entry;
}

static void insert_key(struct local_cache *cache, uint32_t key, size_t reply_size, uint64_t version)
{
    struct entry *entry = create_entry(key, reply_size, version);
    local_cache_insert(cache, entry);
    entry_release(entry);
}

static void insert_scan(struct local_cache *cache, uint32_t first_key)
{
    for (uint32_t key = first_key; key < first_key + SCAN_LENGTH; key++)
        insert_key(cache, key, REPLY_SIZE, 0);
}

static void test_insert_replaces_entry_with_same_key(void **state)
{
    insert_key(*state, 1, REPLY_SIZE, 10);
    insert_key(*state, 1, REPLY_SIZE, 20);
    assert_int_equal(find_key(*state, 1)->validity.valid_lsn, 20);
    assert_int_equal(local_cache_get_entry_count(*state), 1);
    assert_null(find_key(*state, 2));
}

static void test_entry_above_quarter_of_limit_is_not_stored(void **state)
{
    insert_key(*state, 1, MEMORY_LIMIT / 4, 0);
    insert_key(*state, 2, MEMORY_LIMIT / 5, 0);
    assert_null(find_key(*state, 1));
    assert_non_null(find_key(*state, 2));
}

static void test_scan_evicts_only_entries_that_were_never_read(void **state)
{
    for (uint32_t key = 100; key < 200; key++)
        insert_key(*state, key, REPLY_SIZE, 0);
    for (uint32_t key = 100; key < 200; key += 2)
        assert_non_null(find_key(*state, key));
    insert_scan(*state, 10000);
    for (uint32_t key = 100; key < 200; key++)
        assert_int_equal(find_key(*state, key) != nullptr, key % 2 == 0);
}

static void test_hot_entry_survives_without_reads(void **state)
{
    struct entry *entry = create_entry(7, REPLY_SIZE, 0);
    entry->hot_until = clock_wall() + 3600 * SECOND;
    local_cache_insert(*state, entry);
    insert_scan(*state, 20000);
    assert_ptr_equal(find_key(*state, 7), entry);
    entry_release(entry);
}

static void test_replaced_entry_is_freed_after_readers_leave(void **state)
{
    struct entry *entry = create_entry(1, REPLY_SIZE, 0);
    local_cache_insert(*state, entry);
    epoch_enter();
    insert_key(*state, 1, REPLY_SIZE, 1);
    epoch_collect();
    assert_int_equal(entry->references, 2);
    epoch_leave();
    epoch_collect();
    assert_int_equal(entry->references, 1);
    entry_release(entry);
}

static void test_random_operations_keep_latest_versions_within_limit(void **state)
{
    constexpr uint32_t KEY_COUNT = 2000;
    uint64_t latest_versions[KEY_COUNT] = {};
    uint64_t seed = 1;
    size_t limit = MEMORY_LIMIT;
    size_t hit_count = 0;
    for (uint64_t version = 1; version <= 50000; version++) {
        uint32_t key = (uint32_t)get_random_below(&seed, KEY_COUNT);
        uint64_t operation = get_random_below(&seed, 1000);
        if (operation == 0) {
            limit = MEMORY_LIMIT / 2 + get_random_below(&seed, MEMORY_LIMIT / 2);
            local_cache_set_limit(*state, limit);
        } else if (operation < 500) {
            insert_key(*state, key, 1 + get_random_below(&seed, 2 * REPLY_SIZE), version);
            latest_versions[key] = version;
        } else {
            const struct entry *entry = find_key(*state, key);
            hit_count += entry != nullptr;
            assert_true(!entry || entry->validity.valid_lsn == latest_versions[key]);
        }
        assert_true(local_cache_get_size(*state) <= limit);
        epoch_collect();
    }
    size_t found_count = 0;
    for (uint32_t key = 0; key < KEY_COUNT; key++)
        found_count += find_key(*state, key) != nullptr;
    assert_int_equal(found_count, local_cache_get_entry_count(*state));
    assert_true(hit_count > 1000);
}

int main()
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_teardown(test_insert_replaces_entry_with_same_key, clear_cache),
        cmocka_unit_test_teardown(test_entry_above_quarter_of_limit_is_not_stored, clear_cache),
        cmocka_unit_test_teardown(test_scan_evicts_only_entries_that_were_never_read, clear_cache),
        cmocka_unit_test_teardown(test_hot_entry_survives_without_reads, clear_cache),
        cmocka_unit_test_teardown(test_replaced_entry_is_freed_after_readers_leave, clear_cache),
        cmocka_unit_test(test_random_operations_keep_latest_versions_within_limit),
    };
    return cmocka_run_group_tests(tests, create_cache, nullptr);
}
