/* The sending side of state_transfer.h. It serves one receiver at a time, on the loader thread. */
#pragma once

#include "cache/database.h"
#include "peer/peer_channel.h"

struct state_sender;

struct state_sender *state_sender_new(struct database *database, struct peer_channel *channel);
/* Offers or declines. It does neither if the receiver should request again later. */
void state_sender_handle_request(struct state_sender *sender, uint64_t token, struct bytes summary);
/* Starts to write this node's state to Redis. */
void state_sender_handle_accept(struct state_sender *sender, uint64_t token);
