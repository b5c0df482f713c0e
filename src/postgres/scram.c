#include "postgres/scram.h"

#include "base/memory.h"
#include "protocol/codec.h"
#include "protocol/message_types.h"

#include <openssl/crypto.h>

#define NO_CHANNEL_BINDING_HEADER "n,,"
#define CHANNEL_BINDING_NOT_OFFERED_HEADER "y,,"
/* PostgreSQL takes the user's name from the startup packet. */
#define NONCE_PREFIX "n=,r="

struct scram {
    struct buffer certificate_hash; /* empty without channel binding */
    bool lacks_binding_offer;
    struct buffer client_first;
    struct scram_salt salt;
    struct buffer auth_message;
    struct buffer client_final;     /* without the proof */
    struct buffer server_signature; /* base64; expected in the server's final message */
};

bool scram_uses_channel_binding(const struct scram *scram)
{
    return buffer_size(&scram->certificate_hash) > 0;
}

static const char *get_gs2_header(const struct scram *scram)
{
    if (scram->lacks_binding_offer)
        return CHANNEL_BINDING_NOT_OFFERED_HEADER;
    return scram_uses_channel_binding(scram) ? SCRAM_CHANNEL_BINDING_HEADER
                                             : NO_CHANNEL_BINDING_HEADER;
}

struct scram *scram_new(const X509 *certificate, bool is_binding_offered)
{
    struct scram *scram = memory_new(sizeof *scram);
    scram->lacks_binding_offer = certificate && !is_binding_offered;
    scram_add_certificate_hash(&scram->certificate_hash,
                               is_binding_offered ? certificate : nullptr);
    buffer_format(&scram->client_first, "%s" NONCE_PREFIX, get_gs2_header(scram));
    scram_add_nonce(&scram->client_first);
    return scram;
}

void scram_free(struct scram *scram)
{
    if (!scram)
        return;
    buffer_free(&scram->certificate_hash);
    buffer_free(&scram->client_first);
    buffer_free(&scram->auth_message);
    buffer_free(&scram->client_final);
    buffer_free(&scram->server_signature);
    free(scram);
}

struct bytes scram_get_first_message(const struct scram *scram)
{
    return buffer_bytes(&scram->client_first);
}

void scram_write_initial_response(const struct scram *scram, struct buffer *out)
{
    size_t length_offset = wire_begin_message(out, PqMsg_SASLInitialResponse);
    wire_add_string(out,
                    scram_uses_channel_binding(scram) ? SCRAM_PLUS_MECHANISM : SCRAM_MECHANISM);
    wire_add_value(out, scram_get_first_message(scram));
    wire_end_message(out, length_offset);
}

static void build_client_final(struct scram *scram, struct bytes nonce)
{
    buffer_add_text(&scram->client_final, "c=");
    scram_add_channel_binding(&scram->client_final, bytes_from_string(get_gs2_header(scram)),
                              buffer_bytes(&scram->certificate_hash));
    buffer_add_text(&scram->client_final, ",r=");
    buffer_add_bytes(&scram->client_final, nonce);
}

bool scram_read_challenge(struct scram *scram, struct bytes challenge)
{
    struct bytes client_first =
        bytes_skip(buffer_bytes(&scram->client_first), strlen(get_gs2_header(scram)));
    struct bytes client_nonce = bytes_skip(client_first, strlen(NONCE_PREFIX));
    struct bytes nonce;
    if (!scram_parse_challenge(challenge, &nonce, &scram->salt) ||
        nonce.size <= client_nonce.size ||
        memcmp(nonce.data, client_nonce.data, client_nonce.size) != 0)
        return false;

    build_client_final(scram, nonce);
    buffer_add_bytes(&scram->auth_message, client_first);
    buffer_add_byte(&scram->auth_message, ',');
    buffer_add_bytes(&scram->auth_message, challenge);
    buffer_add_byte(&scram->auth_message, ',');
    buffer_add_bytes(&scram->auth_message, buffer_bytes(&scram->client_final));
    return true;
}

const struct scram_salt *scram_get_salt(const struct scram *scram)
{
    return &scram->salt;
}

void scram_write_proof(struct scram *scram, const struct scram_keys *keys, struct buffer *out)
{
    struct bytes auth_message = buffer_bytes(&scram->auth_message);
    size_t length_offset = wire_begin_message(out, PqMsg_SASLResponse);
    buffer_add_bytes(out, buffer_bytes(&scram->client_final));
    buffer_add_text(out, ",p=");
    scram_add_proof(out, keys, auth_message);
    wire_end_message(out, length_offset);
    scram_add_server_signature(&scram->server_signature, &keys->verifier, auth_message);
}

bool scram_verify(const struct scram *scram, struct bytes server_final)
{
    struct bytes expected = buffer_bytes(&scram->server_signature);
    struct bytes received = scram_consume_attribute(&server_final, 'v');
    return expected.size > 0 && received.size == expected.size &&
           CRYPTO_memcmp(received.data, expected.data, received.size) == 0;
}
