/* The receiving side of state_transfer.h. On the loader thread. */
#pragma once

#include "cache/database.h"
#include "peer/peer_channel.h"

struct state_receiver;

struct state_receiver *state_receiver_new(struct database *database, struct peer_channel *channel);
/* Makes the next tick start a sync, which lasts until all peers decline or it times out. */
void state_receiver_schedule_sync(struct state_receiver *receiver);
void state_receiver_on_tick(struct state_receiver *receiver, const struct database_state *state);
void state_receiver_handle_offer(struct state_receiver *receiver, uint64_t token,
                                 uint64_t sender_id);
void state_receiver_handle_decline(struct state_receiver *receiver, uint64_t token);
/* Whether a peer's state is likely to arrive soon, so that readiness should wait for it. */
bool state_receiver_expects_state(const struct state_receiver *receiver);
