/* Collects AuthMessage and ClientProof from the messages of a client's SCRAM exchange. */
#pragma once

#include "postgres/scram_keys.h"

/* A zeroed struct is an empty transcript. */
struct scram_transcript {
    struct buffer mechanism;
    struct buffer gs2_header;
    struct buffer auth_message;
    struct buffer nonce; /* the client's, and after the challenge the combined one */
    struct scram_salt salt;
    unsigned char proof[SCRAM_KEY_SIZE];
};

/* Call these in order, once each. Each returns false for a malformed message. */

/* `body` is that of the SASLInitialResponse. */
bool scram_transcript_add_initial_response(struct scram_transcript *transcript, struct bytes body);
bool scram_transcript_add_challenge(struct scram_transcript *transcript, struct bytes challenge);
bool scram_transcript_add_client_final(struct scram_transcript *transcript,
                                       struct bytes client_final);

void scram_transcript_free(struct scram_transcript *transcript);

static inline bool scram_transcript_has_challenge(const struct scram_transcript *transcript)
{
    return transcript->salt.size > 0;
}
