#include "invalidation/bloom_filter.h"

#include <limits.h>
#include <math.h>
#include <stdlib.h>

static constexpr double MIN_CAPACITY = 10000;
static constexpr size_t MIN_DELETIONS_FOR_REBUILD = 100;

bool bloom_filter_allocate(struct bloom_filter *filter, size_t row_count,
                           double false_positive_rate)
{
    /* libbloom counts its bits in an int. */
    double max_capacity =
        fmin(INT_MAX, (INT_MAX - 64) / (-log(false_positive_rate) / (M_LN2 * M_LN2)));
    double capacity = fmin(fmax(2.0 * (double)row_count, MIN_CAPACITY), max_capacity);
    if (1.1 * (double)row_count > capacity ||
        bloom_init(&filter->bloom, (int)capacity, false_positive_rate) != 0)
        return false;
    filter->capacity = (size_t)capacity;
    return true;
}

bool bloom_filter_is_sized_for(const struct bloom_filter *filter, size_t row_count)
{
    double capacity = (double)filter->capacity;
    return capacity >= 1.5 * (double)row_count &&
           capacity <= fmax(3.0 * (double)row_count, MIN_CAPACITY);
}

void bloom_filter_free(void *filter)
{
    if (filter)
        bloom_free(&((struct bloom_filter *)filter)->bloom);
    free(filter);
}

void bloom_filter_add(struct bloom_filter *filter, uint64_t key_hash)
{
    if (filter && filter->capacity > 0 &&
        bloom_add(&filter->bloom, &key_hash, sizeof key_hash) == 0)
        atomic_store_explicit(&filter->key_count, filter->key_count + 1, memory_order_relaxed);
}

bool bloom_filter_may_contain(const struct bloom_filter *filter, uint64_t key_hash)
{
    return bloom_check((struct bloom *)&filter->bloom, &key_hash, sizeof key_hash) != 0;
}

bool bloom_filter_contains_none(const struct bloom_filter *filter, const uint64_t *key_hashes,
                                size_t key_count)
{
    for (size_t i = 0; i < key_count; i++)
        if (bloom_filter_may_contain(filter, key_hashes[i]))
            return false;
    return true;
}

bool bloom_filter_needs_rebuild(const struct bloom_filter *filter)
{
    return filter->key_count > filter->capacity ||
           (filter->deletion_count >= MIN_DELETIONS_FOR_REBUILD &&
            filter->deletion_count * 5 >= filter->key_count);
}
