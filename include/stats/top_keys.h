/* Approximate counts of the most frequent row keys, in fixed memory. Thread-safe. */
#pragma once

#include "base/bytes.h"

#include <stdint.h>

struct top_keys;

typedef void top_keys_visitor(void *context, const char *prefix_name, struct bytes row_key,
                              uint64_t count);

struct top_keys *top_keys_new();
/* `prefix_name` must outlive the table. */
void top_keys_record(struct top_keys *table, const char *prefix_name, struct bytes key);
/* Visits the keys in no particular order. Keys longer than 64 bytes are truncated. */
void top_keys_for_each(struct top_keys *table, top_keys_visitor *visit, void *context);
