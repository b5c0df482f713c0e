/* Executes the commands of a Redis client. */
#pragma once

#include "resp/client_state.h"

/* Executes one step of client->command, which is one key for a command that takes keys. Returns
 * true once the reply is complete. */
[[nodiscard]] bool resp_execute_step(struct resp_client *client);
/* Whether the command called `name` reads each of its arguments as a key. */
bool resp_command_reads_keys(struct bytes name);
