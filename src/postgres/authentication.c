#include "postgres/authentication.h"

#include <openssl/evp.h>
#include <openssl/md5.h>
#include <stdio.h>

#define MD5_PREFIX "md5"

constexpr size_t MAX_MESSAGE_SIZE = 64 * 1024 + WIRE_HEADER_SIZE;

enum auth_method authentication_get_method(enum auth_request first_request)
{
    switch (first_request) {
    case AUTH_REQ_OK:
        return AUTH_METHOD_NONE;
    case AUTH_REQ_SASL:
        return AUTH_METHOD_SCRAM;
    case AUTH_REQ_MD5:
        return AUTH_METHOD_MD5;
    default:
        return AUTH_METHOD_OTHER;
    }
}

enum wire_peek_status authentication_peek_message(const struct buffer *input,
                                                  struct message *message)
{
    enum wire_peek_status status = wire_peek(buffer_bytes(input), message);
    bool has_size = status == WIRE_PARTIAL || status == WIRE_COMPLETE;
    return has_size && message->size > MAX_MESSAGE_SIZE ? WIRE_MALFORMED : status;
}

bool authentication_has_mechanism(struct bytes mechanisms, const char *mechanism)
{
    struct cursor cursor = cursor_from_bytes(mechanisms);
    for (struct bytes name; (name = cursor_read_string(&cursor)).size > 0;) {
        if (bytes_equal_string(name, mechanism))
            return true;
    }
    return false;
}

static bool compute_md5(const char *secret, struct bytes salt, struct md5_hash *hash)
{
    unsigned char digest[MD5_DIGEST_LENGTH] = {};
    EVP_MD_CTX *context = EVP_MD_CTX_new();
    bool is_computed = context && EVP_DigestInit(context, EVP_md5()) &&
                       EVP_DigestUpdate(context, secret, strlen(secret)) &&
                       EVP_DigestUpdate(context, salt.data, salt.size) &&
                       EVP_DigestFinal(context, digest, nullptr);
    EVP_MD_CTX_free(context);
    *hash = (struct md5_hash){MD5_PREFIX};
    for (size_t i = 0; i < sizeof digest; i++)
        snprintf(hash->text + strlen(MD5_PREFIX) + 2 * i, 3, "%02x", digest[i]);
    explicit_bzero(digest, sizeof digest);
    return is_computed;
}

bool md5_compute_verifier(const char *password, const char *role, struct md5_hash *verifier)
{
    return compute_md5(password, bytes_from_string(role), verifier);
}

bool md5_compute_response(const struct md5_hash *verifier, struct bytes salt,
                          struct md5_hash *response)
{
    return compute_md5(verifier->text + strlen(MD5_PREFIX), salt, response);
}

void secret_free(char *secret)
{
    if (secret)
        explicit_bzero(secret, strlen(secret));
    free(secret);
}
