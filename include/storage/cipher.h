/*
 * Encrypts and authenticates what a node keeps in Redis, with keys that HKDF-SHA256 derives from
 * the cache secret. A cipher reuses its OpenSSL contexts, so it belongs to one thread.
 *
 * An encrypted value is a random 24-byte salt, the AES-256-GCM ciphertext and a 16-byte tag. Each
 * value has its own key, derived from the salt, so the nonce is constant: nodes coordinate no
 * counter, and GCM's limit of 2^32 random nonces for one key does not apply.
 */
#pragma once

#include "base/buffer.h"

#include <stdint.h>

constexpr size_t CIPHER_SECRET_SIZE = 32;
constexpr size_t CIPHER_SALT_SIZE = 24;
constexpr size_t CIPHER_TAG_SIZE = 16;

/* The values are part of the format. */
enum cipher_purpose : char {
    CIPHER_ENTRY = 'E',
    CIPHER_ENTRY_NAME = 'N',
    CIPHER_LOCK = 'L',
    CIPHER_MESSAGE = 'M',
    CIPHER_PURGE = 'P',
    CIPHER_STATE_CHUNK = 'S',
};

/* Authenticated, but not stored. A value or tag is valid only in the context that it was made
 * for. */
struct cipher_context {
    enum cipher_purpose purpose;
    uint64_t namespace_id;
    struct bytes data;
};

struct cipher_tag {
    char bytes[CIPHER_TAG_SIZE];
};

struct cipher;

/* The caller holds the only reference. */
struct cipher *cipher_new(const unsigned char secret[static CIPHER_SECRET_SIZE]);
struct cipher *cipher_retain(struct cipher *cipher);
/* Accepts nullptr. */
void cipher_release(struct cipher *cipher);
/* A public number that identifies the secret and the version of this format. */
uint64_t cipher_get_key_id(const struct cipher *cipher);

/* Each appends its result to `out`. cipher_decrypt appends nothing if `value` is not authentic. */
void cipher_encrypt(struct cipher *cipher, struct cipher_context context, struct bytes plaintext,
                    struct buffer *out);
[[nodiscard]] bool cipher_decrypt(struct cipher *cipher, struct cipher_context context,
                                  struct bytes value, struct buffer *out);

/* The truncated HMAC-SHA256 of `context`. */
struct cipher_tag cipher_compute_tag(struct cipher *cipher, struct cipher_context context);
/* The comparison takes constant time. */
[[nodiscard]] bool cipher_tag_matches(const struct cipher_tag *expected, struct bytes candidate);

static inline struct bytes cipher_tag_bytes(const struct cipher_tag *tag)
{
    return (struct bytes){tag->bytes, sizeof tag->bytes};
}
