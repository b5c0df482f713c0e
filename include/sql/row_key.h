/*
 * The format of a row key: the canonical encodings of its columns' values, joined by colons. Reads,
 * invalidations, Bloom filters and purges find each other by these bytes and their hash.
 */
#pragma once

#include "catalog/catalog.h"
#include "sql/key_encoding.h"

constexpr char ROW_KEY_SEPARATOR = ':';

/* Appends the canonical `part` for the key column at `index`. */
static inline void row_key_append(struct buffer *key, size_t index, struct bytes part)
{
    if (index > 0)
        buffer_add_byte(key, ROW_KEY_SEPARATOR);
    buffer_add_bytes(key, part);
}

static inline uint64_t row_key_hash(const struct resolved_prefix *resolved_prefix, struct bytes key)
{
    return hash_stable(key, resolved_prefix->keyspace);
}

/* Removes the first part from `*rest` and returns it. Only the last part may contain colons. The
 * result has nullptr data if no part is left. */
struct bytes row_key_split_part(struct bytes *rest, bool is_last);
/* The type that user input for the key column at `index` is parsed as: int8 for every integer. */
enum key_type row_key_get_input_type(const struct resolved_prefix *resolved_prefix, size_t index);
/* Appends the canonical form of a key that a user typed. Returns false if it is malformed. */
bool row_key_canonicalize(struct buffer *out, const struct resolved_prefix *resolved_prefix,
                          struct bytes input);
/* Appends the canonical form of `value` with a 32-bit length prefix, as a Bind parameter has.
 * Returns false, and appends nothing, if `value` is not valid for `type`. */
bool row_key_add_prefixed_part(struct buffer *out, struct bytes value, enum key_type type,
                               bool is_binary);
/* Appends a Bind parameter for each part of a key that a user typed. A valid part is canonical, so
 * that 42 and 042 share an entry. A malformed part is unchanged, so that the key rules can reject
 * and count it, and a missing part is SQL NULL. */
void row_key_add_parameters(struct buffer *out, const struct resolved_prefix *resolved_prefix,
                            struct bytes input);
