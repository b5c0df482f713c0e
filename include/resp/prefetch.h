/* Starts the loads for the keys that are pipelined behind a miss. */
#pragma once

#include "resp/client_state.h"

/* Call it when the next key of client->command has missed. Prefetches the command's remaining keys,
 * then those of the read commands that directly follow it in the input. */
void resp_prefetch_keys(struct resp_client *client);
