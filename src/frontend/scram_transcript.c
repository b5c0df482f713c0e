#include "frontend/scram_transcript.h"

#include "protocol/codec.h"

static bool is_valid_nonce(struct bytes nonce)
{
    for (size_t i = 0; i < nonce.size; i++) {
        if (nonce.data[i] < '!' || nonce.data[i] > '~')
            return false;
    }
    return nonce.size > 0;
}

bool scram_transcript_add_initial_response(struct scram_transcript *transcript, struct bytes body)
{
    struct cursor cursor = cursor_from_bytes(body);
    struct bytes mechanism = cursor_read_string(&cursor);
    struct bytes client_first = cursor_read_value(&cursor);
    if (!cursor_is_finished(&cursor) || !client_first.data)
        return false;
    /* PostgreSQL supports no authorization identity, so the header ends with two commas. */
    const char *comma = memchr(client_first.data, ',', client_first.size);
    if (!comma)
        return false;
    size_t header_size = comma - client_first.data + 2;
    if (header_size > client_first.size || comma[1] != ',')
        return false;
    struct bytes rest = bytes_skip(client_first, header_size);
    buffer_add_bytes(&transcript->mechanism, mechanism);
    buffer_add(&transcript->gs2_header, client_first.data, header_size);
    buffer_add_bytes(&transcript->auth_message, rest);
    const char *bare_start = rest.data;
    scram_consume_attribute(&rest, 'n');
    bool has_user_attribute = rest.data != bare_start;
    struct bytes nonce = scram_consume_attribute(&rest, 'r');
    buffer_add_bytes(&transcript->nonce, nonce);
    return has_user_attribute && is_valid_nonce(nonce);
}

static void add_to_auth_message(struct scram_transcript *transcript, struct bytes message)
{
    buffer_add_byte(&transcript->auth_message, ',');
    buffer_add_bytes(&transcript->auth_message, message);
}

bool scram_transcript_add_challenge(struct scram_transcript *transcript, struct bytes challenge)
{
    struct bytes nonce;
    bool is_valid = scram_parse_challenge(challenge, &nonce, &transcript->salt);
    add_to_auth_message(transcript, challenge);
    buffer_clear(&transcript->nonce);
    buffer_add_bytes(&transcript->nonce, nonce);
    return is_valid;
}

bool scram_transcript_add_client_final(struct scram_transcript *transcript,
                                       struct bytes client_final)
{
    struct bytes without_proof;
    if (!scram_parse_client_final(client_final, &without_proof, transcript->proof))
        return false;
    add_to_auth_message(transcript, without_proof);
    return true;
}

void scram_transcript_free(struct scram_transcript *transcript)
{
    buffer_free(&transcript->mechanism);
    buffer_free(&transcript->gs2_header);
    buffer_free(&transcript->auth_message);
    buffer_free(&transcript->nonce);
    explicit_bzero(transcript, sizeof *transcript);
}
