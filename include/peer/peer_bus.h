/*
 * Coordinates the nodes of one database through Redis. Once a second a node sends a heartbeat: it
 * adds itself to the roster, checks the purge record and publishes its hot-key
 * counts. It dispatches the messages of its peers to the modules that handle them.
 * It also gives the Redis tier its cipher and clock offset. Without a cache secret both are off.
 */
#pragma once

#include "cache/database.h"

struct peer_bus *peer_bus_new(struct database *database);
/* On the loader thread. */
void peer_bus_on_tick(struct peer_bus *bus, const struct database_state *state);
/* Whether the node has its peers' purges and invalidation state, or has none to wait for. From any
 * thread. */
bool peer_bus_has_joined(const struct peer_bus *bus);
