#include "peer/state_transfer.h"

#include <inttypes.h>
#include <stdio.h>

struct bytes state_transfer_build_chunk_key(struct peer_channel *channel, uint64_t token,
                                            size_t offset)
{
    char suffix[64];
    snprintf(suffix, sizeof suffix, "stamps:%016" PRIx64 ":%zu", token, offset / STATE_CHUNK_SIZE);
    return peer_channel_build_key(channel, suffix);
}

struct cipher_context state_transfer_get_chunk_context(const struct peer_channel *channel,
                                                       struct bytes key)
{
    return (struct cipher_context){CIPHER_STATE_CHUNK, channel->namespace_id, key};
}
