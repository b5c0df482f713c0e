/* The client's side of a SCRAM-SHA-256 exchange, with channel binding. */
#pragma once

#include "postgres/scram_keys.h"

struct scram;

/* `certificate` is the server's, or nullptr without TLS. The exchange is bound to it if the server
 * offers that, and otherwise tells the server so, which lets it detect a removed offer. */
struct scram *scram_new(const X509 *certificate, bool is_binding_offered);
bool scram_uses_channel_binding(const struct scram *scram);
/* Accepts nullptr. */
void scram_free(struct scram *scram);

struct bytes scram_get_first_message(const struct scram *scram);
/* Appends the SASLInitialResponse message. */
void scram_write_initial_response(const struct scram *scram, struct buffer *out);
/* Returns false if `challenge`, the server's first message, is malformed or has the wrong nonce. */
bool scram_read_challenge(struct scram *scram, struct bytes challenge);
/* The next two require a successful scram_read_challenge. */
const struct scram_salt *scram_get_salt(const struct scram *scram);
/* Appends the SASLResponse message with the proof. */
void scram_write_proof(struct scram *scram, const struct scram_keys *keys, struct buffer *out);
/* Whether the server's final message proves that it has the verifier. */
bool scram_verify(const struct scram *scram, struct bytes server_final);
