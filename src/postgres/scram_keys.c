#include "postgres/scram_keys.h"

#include "base/memory.h"

#include <assert.h>
#include <limits.h>
#include <openssl/evp.h>
#include <openssl/hmac.h>
#include <openssl/rand.h>
#include <openssl/sha.h>
#include <openssl/x509.h>
#include <stringprep.h>

constexpr size_t NONCE_SIZE = 18;
/* NFKC multiplies the size of UTF-8 text by at most 11. */
constexpr size_t MAX_SASLPREP_EXPANSION = 11;

void scram_add_base64(struct buffer *out, const void *data, size_t size)
{
    unsigned char *destination = (unsigned char *)buffer_reserve(out, size * 4 / 3 + 5);
    out->end += EVP_EncodeBlock(destination, data, (int)size);
}

/* Returns the decoded size, or 0 if `text` is invalid or decodes to more than `capacity` bytes. */
static size_t decode_base64(struct bytes text, unsigned char *destination, size_t capacity)
{
    unsigned char decoded[SCRAM_MAX_SALT_SIZE + 2];
    if (text.size == 0 || text.size % 4 != 0 || text.size / 4 * 3 > sizeof decoded)
        return 0;
    int size = EVP_DecodeBlock(decoded, (const unsigned char *)text.data, (int)text.size);
    size -= (text.data[text.size - 1] == '=') + (text.data[text.size - 2] == '=');
    bool is_valid = size > 0 && (size_t)size <= capacity;
    if (is_valid)
        memcpy(destination, decoded, size);
    explicit_bzero(decoded, sizeof decoded);
    return is_valid ? size : 0;
}

static bool decode_key(struct bytes text, unsigned char key[SCRAM_KEY_SIZE])
{
    return decode_base64(text, key, SCRAM_KEY_SIZE) == SCRAM_KEY_SIZE;
}

void scram_add_nonce(struct buffer *out)
{
    unsigned char nonce[NONCE_SIZE];
    int status = RAND_bytes(nonce, sizeof nonce);
    assert(status == 1);
    scram_add_base64(out, nonce, sizeof nonce);
}

void scram_add_channel_binding(struct buffer *out, struct bytes gs2_header,
                               struct bytes certificate_hash)
{
    struct buffer data = {};
    buffer_add_bytes(&data, gs2_header);
    buffer_add_bytes(&data, certificate_hash);
    scram_add_base64(out, data.data, buffer_size(&data));
    buffer_free(&data);
}

bool scram_add_certificate_hash(struct buffer *out, const X509 *certificate)
{
    if (!certificate)
        return false;
    int digest_nid = NID_undef;
    X509_get_signature_info((X509 *)certificate, &digest_nid, nullptr, nullptr, nullptr);
    const EVP_MD *digest = digest_nid == NID_md5 || digest_nid == NID_sha1
                               ? EVP_sha256()
                               : EVP_get_digestbynid(digest_nid);
    unsigned char hash[EVP_MAX_MD_SIZE];
    unsigned size = 0;
    if (!digest || !X509_digest(certificate, digest, hash, &size))
        return false;
    buffer_add(out, hash, size);
    return true;
}

/* Consumes the text up to `separator`, or all of it, and the separator. */
static struct bytes consume_field(struct bytes *rest, char separator)
{
    const char *end = memchr(rest->data, separator, rest->size);
    struct bytes field = {rest->data, end ? (size_t)(end - rest->data) : rest->size};
    *rest = bytes_skip(*rest, field.size + (end != nullptr));
    return field;
}

struct bytes scram_consume_attribute(struct bytes *rest, char name)
{
    if (rest->size < 2 || rest->data[0] != name || rest->data[1] != '=')
        return bytes_from_string("");
    return bytes_skip(consume_field(rest, ','), 2);
}

static bool parse_salt(struct bytes base64, struct bytes iterations, struct scram_salt *salt)
{
    char *text = memory_copy(iterations.data, iterations.size), *end;
    long number = strtol(text, &end, 10);
    bool is_valid = end == text + iterations.size && number > 0 && number <= INT_MAX;
    free(text);
    *salt = (struct scram_salt){.iterations = (int)number};
    salt->size = decode_base64(base64, salt->data, sizeof salt->data);
    return is_valid && salt->size > 0;
}

bool scram_salt_equal(const struct scram_salt *a, const struct scram_salt *b)
{
    return a->iterations == b->iterations && a->size == b->size &&
           memcmp(a->data, b->data, a->size) == 0;
}

bool scram_parse_verifier(const char *text, struct scram_verifier *verifier)
{
    struct bytes rest = bytes_from_string(text);
    struct bytes mechanism = consume_field(&rest, '$');
    struct bytes iterations = consume_field(&rest, ':');
    struct bytes salt = consume_field(&rest, '$');
    struct bytes stored_key = consume_field(&rest, ':');
    return bytes_equal_string(mechanism, SCRAM_MECHANISM) &&
           parse_salt(salt, iterations, &verifier->salt) &&
           decode_key(stored_key, verifier->stored_key) && decode_key(rest, verifier->server_key);
}

bool scram_parse_challenge(struct bytes challenge, struct bytes *nonce, struct scram_salt *salt)
{
    *nonce = scram_consume_attribute(&challenge, 'r');
    struct bytes base64 = scram_consume_attribute(&challenge, 's');
    return parse_salt(base64, scram_consume_attribute(&challenge, 'i'), salt);
}

bool scram_parse_client_final(struct bytes client_final, struct bytes *without_proof,
                              unsigned char proof[SCRAM_KEY_SIZE])
{
    const char *comma = memrchr(client_final.data, ',', client_final.size);
    if (!comma)
        return false;
    *without_proof = (struct bytes){client_final.data, comma - client_final.data};
    struct bytes rest = bytes_skip(client_final, without_proof->size + 1);
    return decode_key(scram_consume_attribute(&rest, 'p'), proof);
}

static void compute_hmac(const unsigned char *key, struct bytes text, unsigned char *signature)
{
    HMAC(EVP_sha256(), key, SCRAM_KEY_SIZE, (const unsigned char *)text.data, text.size, signature,
         nullptr);
}

void scram_derive_keys(const char *password, const struct scram_salt *salt, struct scram_keys *keys)
{
    size_t capacity = strlen(password) * MAX_SASLPREP_EXPANSION + 1;
    char *normalized = memory_new(capacity);
    memcpy(normalized, password, strlen(password) + 1);
    /* As in PostgreSQL, a password that is not UTF-8, or that SASLprep rejects or maps to the empty
     * string, is used as it is. */
    if (!bytes_are_ascii(bytes_from_string(password)) &&
        stringprep(normalized, capacity, STRINGPREP_NO_UNASSIGNED, stringprep_saslprep) ==
            STRINGPREP_OK &&
        *normalized)
        password = normalized;

    unsigned char salted_password[SCRAM_KEY_SIZE];
    PKCS5_PBKDF2_HMAC(password, (int)strlen(password), salt->data, (int)salt->size,
                      salt->iterations, EVP_sha256(), SCRAM_KEY_SIZE, salted_password);
    keys->verifier.salt = *salt;
    compute_hmac(salted_password, bytes_from_string("Client Key"), keys->client_key);
    compute_hmac(salted_password, bytes_from_string("Server Key"), keys->verifier.server_key);
    SHA256(keys->client_key, SCRAM_KEY_SIZE, keys->verifier.stored_key);
    explicit_bzero(salted_password, sizeof salted_password);
    explicit_bzero(normalized, capacity);
    free(normalized);
}

/* Sets `output` to `input` XOR ClientSignature, which maps ClientKey to ClientProof and back. */
static void apply_client_signature(const struct scram_verifier *verifier, struct bytes auth_message,
                                   const unsigned char *input, unsigned char *output)
{
    compute_hmac(verifier->stored_key, auth_message, output);
    for (size_t i = 0; i < SCRAM_KEY_SIZE; i++)
        output[i] ^= input[i];
}

void scram_add_proof(struct buffer *out, const struct scram_keys *keys, struct bytes auth_message)
{
    unsigned char proof[SCRAM_KEY_SIZE];
    apply_client_signature(&keys->verifier, auth_message, keys->client_key, proof);
    scram_add_base64(out, proof, sizeof proof);
}

void scram_add_server_signature(struct buffer *out, const struct scram_verifier *verifier,
                                struct bytes auth_message)
{
    unsigned char signature[SCRAM_KEY_SIZE];
    compute_hmac(verifier->server_key, auth_message, signature);
    scram_add_base64(out, signature, sizeof signature);
}

bool scram_recover_keys(const struct scram_verifier *verifier, struct bytes auth_message,
                        const unsigned char proof[SCRAM_KEY_SIZE], struct scram_keys *keys)
{
    struct scram_keys candidate = {.verifier = *verifier};
    unsigned char stored_key[SCRAM_KEY_SIZE];
    apply_client_signature(verifier, auth_message, proof, candidate.client_key);
    SHA256(candidate.client_key, SCRAM_KEY_SIZE, stored_key);
    bool is_valid = CRYPTO_memcmp(stored_key, verifier->stored_key, SCRAM_KEY_SIZE) == 0;
    if (is_valid)
        *keys = candidate;
    explicit_bzero(&candidate, sizeof candidate);
    explicit_bzero(stored_key, sizeof stored_key);
    return is_valid;
}
