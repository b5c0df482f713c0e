/*
 * The canonical encoding of a key column's value: decimal integers, lower-case uuids with hyphens,
 * and unchanged text. That is PostgreSQL's text output, so values from the replication stream and
 * from a table scan need no conversion. Only input that every supported server version accepts is
 * valid here, which excludes 1_000 and 0x10.
 */
#pragma once

#include "base/buffer.h"
#include "catalog/builtins.h"

/* Each appends to `out`, or returns false if the value is not valid for `type`. */
bool key_encode_text(struct buffer *out, struct bytes text, enum key_type type);
bool key_encode_binary(struct buffer *out, struct bytes binary, enum key_type type);
/* Converts the canonical `text` to PostgreSQL's binary format. */
bool key_decode_to_binary(struct buffer *out, struct bytes text, enum key_type type);
/* Parses an optional sign and decimal digits, within the range of `type`. */
bool key_parse_integer(struct bytes text, enum key_type type, int64_t *value);
