/* The keys, signatures and attribute syntax that both sides of SCRAM-SHA-256 use (RFC 5802, 7677
 * and 5929). */
#pragma once

#include "base/buffer.h"

#include <openssl/types.h>

#define SCRAM_MECHANISM "SCRAM-SHA-256"
#define SCRAM_PLUS_MECHANISM "SCRAM-SHA-256-PLUS"
#define SCRAM_CHANNEL_BINDING_HEADER "p=tls-server-end-point,,"

constexpr size_t SCRAM_KEY_SIZE = 32;
constexpr size_t SCRAM_MAX_SALT_SIZE = 256;

struct scram_salt {
    unsigned char data[SCRAM_MAX_SALT_SIZE];
    size_t size;
    int iterations;
};

/* What PostgreSQL stores. It can check a client's proof, but cannot produce one. */
struct scram_verifier {
    struct scram_salt salt;
    unsigned char stored_key[SCRAM_KEY_SIZE];
    unsigned char server_key[SCRAM_KEY_SIZE];
};

/* Sufficient to log in. Wipe it after use. */
struct scram_keys {
    unsigned char client_key[SCRAM_KEY_SIZE];
    struct scram_verifier verifier;
};

bool scram_salt_equal(const struct scram_salt *a, const struct scram_salt *b);
/* Parses the format of pg_authid.rolpassword. */
bool scram_parse_verifier(const char *text, struct scram_verifier *verifier);
/* Applies SASLprep and PBKDF2 to `password`. This takes milliseconds, so run it with
 * event_loop_offload. */
void scram_derive_keys(const char *password, const struct scram_salt *salt,
                       struct scram_keys *keys);
/* Appends ClientProof in base64. */
void scram_add_proof(struct buffer *out, const struct scram_keys *keys, struct bytes auth_message);
/* Appends ServerSignature in base64. */
void scram_add_server_signature(struct buffer *out, const struct scram_verifier *verifier,
                                struct bytes auth_message);
/* Returns whether `proof` is valid for `verifier`, in constant time, and fills `keys` if so. */
bool scram_recover_keys(const struct scram_verifier *verifier, struct bytes auth_message,
                        const unsigned char proof[SCRAM_KEY_SIZE], struct scram_keys *keys);

/* Parses a server-first-message. */
bool scram_parse_challenge(struct bytes challenge, struct bytes *nonce, struct scram_salt *salt);
/* Splits a client-final-message into the part that is signed, and its proof. */
bool scram_parse_client_final(struct bytes client_final, struct bytes *without_proof,
                              unsigned char proof[SCRAM_KEY_SIZE]);
/* Consumes `name=value` and its comma from `rest`. Returns an empty value if `rest` starts with
 * another name. */
struct bytes scram_consume_attribute(struct bytes *rest, char name);
void scram_add_base64(struct buffer *out, const void *data, size_t size);
void scram_add_nonce(struct buffer *out);
/* Appends the value of the attribute `c`. `certificate_hash` is empty without channel binding. */
void scram_add_channel_binding(struct buffer *out, struct bytes gs2_header,
                               struct bytes certificate_hash);
/* Appends the tls-server-end-point hash. Returns false, and appends nothing, if `certificate` is
 * nullptr or its signature names no hash, as with Ed25519. */
bool scram_add_certificate_hash(struct buffer *out, const X509 *certificate);
