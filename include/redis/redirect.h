/* Sends a command to the Cluster node that has its key, and follows MOVED and ASK. */
#pragma once

#include "redis/cluster.h"

/* Like redis_node_send_encoded. Returns false, and does nothing, if the node for `key` is not
 * ready. */
bool redis_send_to_cluster(struct redis_cluster *cluster, struct bytes key, struct bytes command,
                           redis_callback *callback, void *argument);
