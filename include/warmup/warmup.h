/* Decides what is loaded before a client reads it: at start-up from the state file and the options,
 * periodically for `refresh`, and on an operator's WARM command. */
#pragma once

#include "cache/database.h"

/* database->hot_refresher must exist. */
struct warmup *warmup_new(struct database *database);

/* On the loader thread. */

/* Learns the statement of a client's read. */
void warmup_record_read(struct warmup *warmup, const struct owned_request *owned);
/* The start-up warm-up waits for `has_joined_peers`, because a peer's invalidation state makes the
 * entries in Redis usable, which saves their loads. */
void warmup_on_tick(struct warmup *warmup, const struct database_state *state,
                    bool has_joined_peers);

/* Writes the state file, after the loader thread has stopped. */
void warmup_stop(struct warmup *warmup);

/* From any thread. */

bool warmup_has_finished_startup(const struct warmup *warmup);
/* Warms `keys`, or without any, the prefix's warm_query and warm_keys. A `prefix_name` of nullptr
 * means every prefix. It copies its arguments. */
void warmup_request(struct warmup *warmup, const char *prefix_name, const char *const *keys,
                    size_t key_count);
