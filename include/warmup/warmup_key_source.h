/* Lists the row keys to warm, each in canonical form and prefixed with its length. It runs one
 * warm_query at a time, on the loader thread. */
#pragma once

#include "base/buffer.h"
#include "postgres/role_connection.h"
#include "sql/cache_plan.h"

struct warmup_key_source;

struct warmup_key_source *
warmup_key_source_new(const struct role_connection_environment *environment);
/* Appends the warm_keys of the plan's prefix to `keys` now, and the rows of its warm_query as they
 * arrive. The query runs with the plan's login and role. Returns false, having done nothing, if it
 * needs a query while another runs. */
bool warmup_key_source_start(struct warmup_key_source *source, struct buffer *keys,
                             const struct cache_plan *plan);
bool warmup_key_source_is_filling(const struct warmup_key_source *source,
                                  const struct buffer *keys);
/* Does nothing unless the source is filling `keys`. */
void warmup_key_source_cancel(struct warmup_key_source *source, const struct buffer *keys);

/* Appends a key as a user wrote it, unless it does not fit the prefix's key columns. */
void warmup_append_key(struct buffer *keys, const struct resolved_prefix *resolved_prefix,
                       struct bytes user_text);
