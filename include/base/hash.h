/* XXH3 for hash tables, SHA-256 for cache keys and passwords, and fast random numbers. */
#pragma once

#include "base/buffer.h"

#include <stdint.h>

struct digest {
    char bytes[32];
};

/* XXH3 with the given `seed`. The result is the same on every node and in every run. */
uint64_t hash_stable(struct bytes bytes, uint64_t seed);
/* XXH3 with a random per-process seed, so that clients cannot choose inputs that collide. */
uint64_t hash_seeded(struct bytes bytes);
struct digest hash_digest(struct bytes bytes);
/* Whether `expected` is the digest of `candidate`. The comparison takes constant time. */
bool digest_matches(const struct digest *expected, struct bytes candidate);
/* A uniform random number below `bound`, or 0 if `bound` is 0. Not cryptographically secure. */
uint64_t random_below(uint64_t bound);

static inline struct bytes digest_bytes(const struct digest *digest)
{
    return (struct bytes){digest->bytes, sizeof digest->bytes};
}

static inline bool digest_equal(const struct digest *a, const struct digest *b)
{
    return memcmp(a, b, sizeof *a) == 0;
}
