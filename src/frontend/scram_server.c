#include "frontend/scram_server.h"

#include "protocol/codec.h"

void scram_server_start(struct scram_server *server, const struct scram_verifier *verifier,
                        const X509 *certificate, struct buffer *reply)
{
    *server = (struct scram_server){.verifier = *verifier};
    if (scram_add_certificate_hash(&server->certificate_hash, certificate))
        wire_add_string(reply, SCRAM_PLUS_MECHANISM);
    wire_add_string(reply, SCRAM_MECHANISM);
    buffer_add_byte(reply, '\0');
}

static bool uses_channel_binding(const struct scram_server *server)
{
    return bytes_equal_string(buffer_bytes(&server->transcript.mechanism), SCRAM_PLUS_MECHANISM);
}

static enum scram_outcome check_negotiation(const struct scram_server *server)
{
    struct bytes header = buffer_bytes(&server->transcript.gs2_header);
    bool offers_binding = buffer_size(&server->certificate_hash) > 0;
    if (uses_channel_binding(server))
        return offers_binding && bytes_equal_string(header, SCRAM_CHANNEL_BINDING_HEADER)
                   ? SCRAM_OUTCOME_OK
                   : SCRAM_OUTCOME_MALFORMED;
    if (!bytes_equal_string(buffer_bytes(&server->transcript.mechanism), SCRAM_MECHANISM))
        return SCRAM_OUTCOME_MALFORMED;
    if (bytes_equal_string(header, "y,,"))
        return offers_binding ? SCRAM_OUTCOME_DOWNGRADED : SCRAM_OUTCOME_OK;
    return bytes_equal_string(header, "n,,") ? SCRAM_OUTCOME_OK : SCRAM_OUTCOME_MALFORMED;
}

enum scram_outcome scram_server_read_initial_response(struct scram_server *server,
                                                      struct bytes body, struct bytes server_nonce,
                                                      struct buffer *reply)
{
    if (!scram_transcript_add_initial_response(&server->transcript, body))
        return SCRAM_OUTCOME_MALFORMED;
    enum scram_outcome outcome = check_negotiation(server);
    if (outcome != SCRAM_OUTCOME_OK)
        return outcome;
    const struct scram_salt *salt = &server->verifier.salt;
    size_t offset = buffer_size(reply);
    buffer_add_text(reply, "r=");
    buffer_add_bytes(reply, buffer_bytes(&server->transcript.nonce));
    buffer_add_bytes(reply, server_nonce);
    buffer_add_text(reply, ",s=");
    scram_add_base64(reply, salt->data, salt->size);
    buffer_format(reply, ",i=%d", salt->iterations);
    scram_transcript_add_challenge(&server->transcript, bytes_skip(buffer_bytes(reply), offset));
    return SCRAM_OUTCOME_OK;
}

static bool matches_channel(const struct scram_server *server, struct bytes channel_binding)
{
    struct buffer expected = {};
    scram_add_channel_binding(&expected, buffer_bytes(&server->transcript.gs2_header),
                              uses_channel_binding(server) ? buffer_bytes(&server->certificate_hash)
                                                           : bytes_from_string(""));
    bool is_equal = bytes_equal(channel_binding, buffer_bytes(&expected));
    buffer_free(&expected);
    return is_equal;
}

enum scram_outcome scram_server_read_proof(struct scram_server *server, struct bytes client_final,
                                           struct scram_keys *keys, struct buffer *reply)
{
    struct scram_transcript *transcript = &server->transcript;
    struct bytes rest = client_final;
    struct bytes channel_binding = scram_consume_attribute(&rest, 'c');
    if (!bytes_equal(scram_consume_attribute(&rest, 'r'), buffer_bytes(&transcript->nonce)) ||
        !scram_transcript_add_client_final(transcript, client_final))
        return SCRAM_OUTCOME_MALFORMED;
    if (!matches_channel(server, channel_binding))
        return uses_channel_binding(server) ? SCRAM_OUTCOME_WRONG_CHANNEL : SCRAM_OUTCOME_MALFORMED;
    struct bytes auth_message = buffer_bytes(&transcript->auth_message);
    if (!scram_recover_keys(&server->verifier, auth_message, transcript->proof, keys))
        return SCRAM_OUTCOME_WRONG_PASSWORD;
    buffer_add_text(reply, "v=");
    scram_add_server_signature(reply, &server->verifier, auth_message);
    return SCRAM_OUTCOME_OK;
}

void scram_server_free(struct scram_server *server)
{
    buffer_free(&server->certificate_hash);
    scram_transcript_free(&server->transcript);
    explicit_bzero(server, sizeof *server);
}
