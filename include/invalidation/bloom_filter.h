/* A Bloom filter of the hashes of existing row keys. One thread adds keys; any may test them. */
#pragma once

#include <bloom.h>
#include <stdatomic.h>
#include <stddef.h>
#include <stdint.h>

struct bloom_filter {
    struct bloom bloom;
    size_t capacity; /* 0 until bloom_filter_allocate */
    _Atomic size_t key_count;
    size_t deletion_count;
    int64_t built_at;
    /* It has the uncommitted keys of this overflow and all later ones (invalidator.c); 0: none. */
    uint64_t first_overflow_id;
};

/* Allocates for up to twice row_count keys. Returns false if row_count is too large. */
[[nodiscard]] bool bloom_filter_allocate(struct bloom_filter *filter, size_t row_count,
                                         double false_positive_rate);
/* Whether its capacity is close to what bloom_filter_allocate gives for row_count. */
bool bloom_filter_is_sized_for(const struct bloom_filter *filter, size_t row_count);
/* Accepts nullptr. */
void bloom_filter_free(void *filter);
/* Does nothing if `filter` is nullptr or not yet allocated. */
void bloom_filter_add(struct bloom_filter *filter, uint64_t key_hash);
bool bloom_filter_may_contain(const struct bloom_filter *filter, uint64_t key_hash);
bool bloom_filter_contains_none(const struct bloom_filter *filter, const uint64_t *key_hashes,
                                size_t key_count);
/* Whether it is over capacity, or a fifth of its keys have been deleted from the table. */
bool bloom_filter_needs_rebuild(const struct bloom_filter *filter);
