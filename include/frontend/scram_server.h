/* The server's side of a SCRAM-SHA-256 exchange, with channel binding. */
#pragma once

#include "frontend/scram_transcript.h"

enum scram_outcome {
    SCRAM_OUTCOME_OK,
    SCRAM_OUTCOME_MALFORMED,
    SCRAM_OUTCOME_DOWNGRADED, /* the client believes that the server cannot bind the channel */
    SCRAM_OUTCOME_WRONG_CHANNEL,
    SCRAM_OUTCOME_WRONG_PASSWORD,
};

struct scram_server {
    struct scram_verifier verifier; /* with zeroed keys for a mock exchange, which always fails */
    struct buffer certificate_hash; /* empty if channel binding is not offered */
    struct scram_transcript transcript;
};

/* Appends the list of mechanisms to `reply`. `certificate` is the server's own, or nullptr. */
void scram_server_start(struct scram_server *server, const struct scram_verifier *verifier,
                        const X509 *certificate, struct buffer *reply);
/* On success appends the challenge, whose nonce ends with `server_nonce`, to `reply`. */
enum scram_outcome scram_server_read_initial_response(struct scram_server *server,
                                                      struct bytes body, struct bytes server_nonce,
                                                      struct buffer *reply);
/* On success fills `keys`, and appends the server's final message to `reply`. */
enum scram_outcome scram_server_read_proof(struct scram_server *server, struct bytes client_final,
                                           struct scram_keys *keys, struct buffer *reply);
/* Accepts a zeroed struct. */
void scram_server_free(struct scram_server *server);
