/*
 * The Redis channel and the bookkeeping keys that the nodes of one database share. Their names are
 * the namespace followed by '#'. On the loader thread.
 *
 * The plaintext of a message is a format version, a kind, a message_origin, a token and a body. It
 * is published encrypted, followed by the purge record's version, which Redis supplies.
 */
#pragma once

#include "peer/replay_filter.h"
#include "storage/redis_cache.h"

/* How long readiness waits for Redis, or for a peer, without progress. */
static constexpr int64_t PEER_TIMEOUT = 3 * SECOND;

/* Nodes ignore versions and kinds that they do not know. The comments give the body. */
enum peer_message_kind : char {
    PEER_HOT_KEY_COUNTS = 'H', /* the sender's counts */
    PEER_PURGES = 'P',         /* purges */
    PEER_STATE_REQUEST = 'W',  /* the sender's state summary */
    PEER_STATE_OFFER = 'O',
    PEER_STATE_DECLINE = 'D',
    PEER_STATE_ACCEPT = 'F', /* the id of the node whose offer is accepted */
};

struct peer_message {
    enum peer_message_kind kind;
    uint64_t sender_id;
    uint64_t token; /* of a state transfer attempt, or 0 */
    struct bytes body;
    uint64_t record_version; /* not authenticated; 0 except for PEER_PURGES */
};

struct peer_channel {
    struct redis_cache *cache;
    uint64_t namespace_id;
    struct buffer name;
    uint64_t node_id;         /* random, and new in each run */
    uint64_t sequence_number; /* of the last message sent */
    struct replay_filter replay_filter;
    size_t peer_count; /* other nodes on the roster, which is not authenticated */
    struct buffer key; /* the result of peer_channel_build_key */
};

/* The result is valid until the next call. */
struct bytes peer_channel_build_key(struct peer_channel *channel, const char *suffix);
/* The sorted set of the nodes that are running. In a Cluster it also selects the shard that
 * publishes messages. */
struct bytes peer_channel_build_roster_key(struct peer_channel *channel);

/* Appends a message, without the record's version, to `out`. */
void peer_channel_encode(struct peer_channel *channel, enum peer_message_kind kind, uint64_t token,
                         struct bytes body, struct buffer *out);
void peer_channel_publish(struct peer_channel *channel, enum peer_message_kind kind, uint64_t token,
                          struct bytes body);
/* Returns false if `published` is forged, which it counts, or is to be ignored. message->body
 * points into the empty buffer `plaintext`, which the caller frees in either case. */
[[nodiscard]] bool peer_channel_decode(struct peer_channel *channel, struct bytes published,
                                       struct buffer *plaintext, struct peer_message *message);
