/*
 * The protocol that copies invalidation state from a peer to a node whose change stream has just
 * started, so that the node can validate the entries that are already in Redis:
 *
 * 1. The receiver publishes a request with a summary of its own state.
 * 2. Each peer answers with an offer if its state reaches further back, and otherwise declines.
 * 3. The receiver accepts the first offer, and that sender writes its state to Redis in chunks.
 * 4. The receiver merges the state and repeats from step 1, until every peer declines.
 *
 * Each attempt has a new token and is accepted once, so all chunks of a token are of one snapshot.
 */
#pragma once

#include "peer/peer_channel.h"

/* Small enough not to delay other commands. The last chunk is shorter, and may be empty. */
static constexpr size_t STATE_CHUNK_SIZE = 128 << 10;

/* The Redis key of the chunk that starts at `offset`. Valid until the channel's next key. */
struct bytes state_transfer_build_chunk_key(struct peer_channel *channel, uint64_t token,
                                            size_t offset);
/* What binds a chunk to its transfer and its offset. `key` is the chunk's Redis key. */
struct cipher_context state_transfer_get_chunk_context(const struct peer_channel *channel,
                                                       struct bytes key);
