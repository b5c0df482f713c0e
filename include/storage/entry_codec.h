/* The plaintext format of an entry in Redis. The cache key is not part of it. */
#pragma once

#include "base/buffer.h"
#include "storage/entry.h"

/* Zeros pad an entry to a multiple of this, so that its size does not give the reply's. */
constexpr size_t ENTRY_BLOCK_SIZE = 64;

/* Appends the entry to `out`, with `clock_offset` added to its times. */
void entry_encode(struct buffer *out, const struct entry *entry, int64_t clock_offset);
/* Returns nullptr unless `encoded` is well-formed and of this format version. */
struct entry *entry_decode(struct bytes encoded, struct bytes cache_key);
