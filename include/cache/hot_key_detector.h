/* Approximate read counts for each key, in fixed memory, for the `hot` option. Thread-safe. */
#pragma once

#include "base/buffer.h"
#include "config/config.h"

struct hot_key_detector;

struct hot_key_detector *hot_key_detector_new();
/* Counts one read, and returns whether the key is hot. `key_hash` is the same on every node. */
bool hot_key_detector_record_read(struct hot_key_detector *detector, uint64_t key_hash,
                                  struct rate threshold);
/* Appends the counts that were not exported yet, up to a fixed number of keys. */
void hot_key_detector_export(struct hot_key_detector *detector, struct buffer *out);
/* Adds a peer's exported counts. */
void hot_key_detector_import(struct hot_key_detector *detector, struct bytes counts);
