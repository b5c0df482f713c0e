#include "base/hash.h"

#include <event2/util.h>
#include <openssl/crypto.h>
#include <openssl/sha.h>

/* Inlined, because libpg_query exports xxHash symbols of another version. */
#define XXH_INLINE_ALL
#include <xxhash.h>

static uint64_t process_seed;

[[gnu::constructor]] static void initialize_seed(void)
{
    evutil_secure_rng_get_bytes(&process_seed, sizeof process_seed);
}

uint64_t hash_stable(struct bytes bytes, uint64_t seed)
{
    return XXH3_64bits_withSeed(bytes.data, bytes.size, seed);
}

uint64_t hash_seeded(struct bytes bytes)
{
    return hash_stable(bytes, process_seed);
}

struct digest hash_digest(struct bytes bytes)
{
    struct digest digest;
    SHA256((const unsigned char *)bytes.data, bytes.size, (unsigned char *)digest.bytes);
    return digest;
}

bool digest_matches(const struct digest *expected, struct bytes candidate)
{
    struct digest digest = hash_digest(candidate);
    return CRYPTO_memcmp(&digest, expected, sizeof digest) == 0;
}

uint64_t random_below(uint64_t bound)
{
    static thread_local uint64_t counter;
    if (counter++ == 0)
        evutil_secure_rng_get_bytes(&counter, sizeof counter);
    return bound ? hash_seeded((struct bytes){(char *)&counter, sizeof counter}) % bound : 0;
}
