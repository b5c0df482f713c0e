#include "storage/cipher.h"

#include "base/log.h"
#include "base/memory.h"

#include <endian.h>
#include <limits.h>
#include <openssl/core_names.h>
#include <openssl/err.h>
#include <openssl/evp.h>
#include <openssl/kdf.h>
#include <openssl/rand.h>

/* HKDF's `info`. Another version gives other keys, and so another namespace. */
static constexpr char FORMAT_LABEL[] = "seawall redis 2";
static constexpr size_t KEY_SIZE = 32;
static constexpr unsigned char NONCE[12] = {};

struct derived_keys {
    unsigned char encryption_key[KEY_SIZE];
    unsigned char tag_key[KEY_SIZE];
    uint64_t big_endian_key_id;
};

struct context_header {
    unsigned char bytes[1 + sizeof(uint64_t)];
};

struct cipher {
    EVP_MAC_CTX *value_key_hmac;
    EVP_MAC_CTX *tag_hmac;
    EVP_CIPHER_CTX *aead;
    uint64_t key_id;
    size_t reference_count;
};

/* No input causes these failures: OpenSSL lacks an algorithm, memory or entropy. */
static void require_success(bool has_succeeded)
{
    if (has_succeeded)
        return;
    log_error("OpenSSL failed to encrypt or authenticate a Redis value: %s",
              ERR_error_string(ERR_get_error(), (char[256]){}));
    abort();
}

static void derive_keys(const unsigned char *secret, struct derived_keys *keys)
{
    EVP_KDF *algorithm = EVP_KDF_fetch(nullptr, OSSL_KDF_NAME_HKDF, nullptr);
    EVP_KDF_CTX *hkdf = EVP_KDF_CTX_new(algorithm);
    OSSL_PARAM parameters[] = {
        OSSL_PARAM_construct_utf8_string(OSSL_KDF_PARAM_DIGEST, (char[]){"SHA256"}, 0),
        OSSL_PARAM_construct_octet_string(OSSL_KDF_PARAM_KEY, (void *)secret, CIPHER_SECRET_SIZE),
        OSSL_PARAM_construct_octet_string(OSSL_KDF_PARAM_INFO, (void *)FORMAT_LABEL,
                                          sizeof FORMAT_LABEL - 1),
        OSSL_PARAM_construct_end()};
    require_success(hkdf &&
                    EVP_KDF_derive(hkdf, (unsigned char *)keys, sizeof *keys, parameters) == 1);
    EVP_KDF_CTX_free(hkdf);
    EVP_KDF_free(algorithm);
}

static EVP_MAC_CTX *create_hmac(const unsigned char *key)
{
    EVP_MAC *algorithm = EVP_MAC_fetch(nullptr, OSSL_MAC_NAME_HMAC, nullptr);
    EVP_MAC_CTX *hmac = algorithm ? EVP_MAC_CTX_new(algorithm) : nullptr;
    OSSL_PARAM parameters[] = {
        OSSL_PARAM_construct_utf8_string(OSSL_MAC_PARAM_DIGEST, (char[]){"SHA256"}, 0),
        OSSL_PARAM_construct_end()};
    require_success(hmac && EVP_MAC_init(hmac, key, KEY_SIZE, parameters));
    EVP_MAC_free(algorithm);
    return hmac;
}

struct cipher *cipher_new(const unsigned char secret[static CIPHER_SECRET_SIZE])
{
    struct derived_keys keys;
    derive_keys(secret, &keys);
    struct cipher *cipher = memory_new(sizeof *cipher);
    *cipher = (struct cipher){
        .value_key_hmac = create_hmac(keys.encryption_key),
        .tag_hmac = create_hmac(keys.tag_key),
        .aead = EVP_CIPHER_CTX_new(),
        .key_id = be64toh(keys.big_endian_key_id),
        .reference_count = 1,
    };
    OPENSSL_cleanse(&keys, sizeof keys);
    require_success(cipher->aead && EVP_EncryptInit_ex2(cipher->aead, EVP_aes_256_gcm(), nullptr,
                                                        nullptr, nullptr));
    return cipher;
}

struct cipher *cipher_retain(struct cipher *cipher)
{
    cipher->reference_count++;
    return cipher;
}

void cipher_release(struct cipher *cipher)
{
    if (!cipher || --cipher->reference_count > 0)
        return;
    EVP_MAC_CTX_free(cipher->value_key_hmac);
    EVP_MAC_CTX_free(cipher->tag_hmac);
    EVP_CIPHER_CTX_free(cipher->aead);
    free(cipher);
}

uint64_t cipher_get_key_id(const struct cipher *cipher)
{
    return cipher->key_id;
}

static struct context_header encode_header(struct cipher_context context)
{
    struct context_header header = {{context.purpose}};
    memcpy(header.bytes + 1, &(uint64_t){htobe64(context.namespace_id)}, sizeof(uint64_t));
    return header;
}

/* Authenticates the concatenation of `first` and `second`. */
static void compute_hmac(EVP_MAC_CTX *hmac, struct bytes first, struct bytes second,
                         unsigned char result[static KEY_SIZE])
{
    require_success(EVP_MAC_init(hmac, nullptr, 0, nullptr) &&
                    EVP_MAC_update(hmac, (const unsigned char *)first.data, first.size) &&
                    EVP_MAC_update(hmac, (const unsigned char *)second.data, second.size) &&
                    EVP_MAC_final(hmac, result, &(size_t){}, KEY_SIZE));
}

/* With a nullptr `output`, `input` is associated data. */
static void update_aead(struct cipher *cipher, struct bytes input, char *output)
{
    require_success(input.size <= INT_MAX &&
                    EVP_CipherUpdate(cipher->aead, (unsigned char *)output, &(int){},
                                     (const unsigned char *)input.data, (int)input.size));
}

static void start_aead(struct cipher *cipher, struct cipher_context context, const char *salt,
                       bool encrypts)
{
    /* HKDF-Expand of one block, with the salt as `info`. EVP_KDF would rekey its HMAC each time. */
    unsigned char value_key[KEY_SIZE];
    compute_hmac(cipher->value_key_hmac, (struct bytes){salt, CIPHER_SALT_SIZE},
                 bytes_from_string("\1"), value_key);
    require_success(EVP_CipherInit_ex2(cipher->aead, nullptr, value_key, NONCE, encrypts, nullptr));
    OPENSSL_cleanse(value_key, sizeof value_key);
    struct context_header header = encode_header(context);
    update_aead(cipher, (struct bytes){(const char *)header.bytes, sizeof header.bytes}, nullptr);
    update_aead(cipher, context.data, nullptr);
}

void cipher_encrypt(struct cipher *cipher, struct cipher_context context, struct bytes plaintext,
                    struct buffer *out)
{
    size_t value_size = CIPHER_SALT_SIZE + plaintext.size + CIPHER_TAG_SIZE;
    char *salt = buffer_reserve(out, value_size);
    char *tag = salt + value_size - CIPHER_TAG_SIZE;
    require_success(RAND_bytes((unsigned char *)salt, CIPHER_SALT_SIZE) == 1);
    start_aead(cipher, context, salt, true);
    update_aead(cipher, plaintext, salt + CIPHER_SALT_SIZE);
    require_success(
        EVP_CipherFinal_ex(cipher->aead, (unsigned char *)tag, &(int){}) &&
        EVP_CIPHER_CTX_ctrl(cipher->aead, EVP_CTRL_AEAD_GET_TAG, CIPHER_TAG_SIZE, tag) == 1);
    out->end += value_size;
}

bool cipher_decrypt(struct cipher *cipher, struct cipher_context context, struct bytes value,
                    struct buffer *out)
{
    if (value.size < CIPHER_SALT_SIZE + CIPHER_TAG_SIZE || value.size > INT_MAX)
        return false;
    struct bytes ciphertext = bytes_skip(value, CIPHER_SALT_SIZE);
    ciphertext.size -= CIPHER_TAG_SIZE;
    char *plaintext = buffer_reserve(out, ciphertext.size);
    start_aead(cipher, context, value.data, false);
    update_aead(cipher, ciphertext, plaintext);
    require_success(EVP_CIPHER_CTX_ctrl(cipher->aead, EVP_CTRL_AEAD_SET_TAG, CIPHER_TAG_SIZE,
                                        (char *)ciphertext.data + ciphertext.size) == 1);
    if (!EVP_CipherFinal_ex(cipher->aead, (unsigned char *)plaintext + ciphertext.size, &(int){})) {
        /* A queued error would be reported for this thread's next TLS operation. */
        ERR_clear_error();
        return false;
    }
    out->end += ciphertext.size;
    return true;
}

struct cipher_tag cipher_compute_tag(struct cipher *cipher, struct cipher_context context)
{
    struct context_header header = encode_header(context);
    unsigned char hmac[KEY_SIZE];
    compute_hmac(cipher->tag_hmac, (struct bytes){(const char *)header.bytes, sizeof header.bytes},
                 context.data, hmac);
    struct cipher_tag tag;
    memcpy(tag.bytes, hmac, sizeof tag.bytes);
    return tag;
}

bool cipher_tag_matches(const struct cipher_tag *expected, struct bytes candidate)
{
    return candidate.size == sizeof expected->bytes &&
           CRYPTO_memcmp(candidate.data, expected->bytes, candidate.size) == 0;
}
