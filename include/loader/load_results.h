/* Collects PostgreSQL's replies to a batch into entries, byte for byte. */
#pragma once

#include "loader/load_batch.h"
#include "protocol/codec.h"

/* Returns true once the batch is over. After LOAD_OVERSIZED, more messages follow, so the
 * connection must be closed. */
bool load_results_handle_message(struct load_batch *batch, const struct message *message);
