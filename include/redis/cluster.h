/* A Redis Cluster's nodes, and which of them serves each slot. */
#pragma once

#include "redis/node.h"

struct redis_cluster;

/* `changed` is called when a node's readiness or the map may have changed. */
struct redis_cluster *redis_cluster_new(const struct redis_options *options,
                                        const struct redis_url *url, void (*changed)(void *owner),
                                        void *owner);
/* The slot's master, ready or not; nullptr if none is known. */
struct redis_node *redis_cluster_get_master(const struct redis_cluster *cluster, unsigned slot);
/* The first ready node that serves slots, or nullptr. */
struct redis_node *redis_cluster_find_ready_master(const struct redis_cluster *cluster);
/* Returns the node at `endpoint`, and adds it if it is new. */
struct redis_node *redis_cluster_ensure_node(struct redis_cluster *cluster,
                                             const struct redis_endpoint *endpoint);
/* Records a MOVED redirect, and schedules a refresh of the whole slot map. */
void redis_cluster_move_slot(struct redis_cluster *cluster, unsigned slot,
                             struct redis_node *master);
