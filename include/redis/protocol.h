/* Encodes commands, reads replies without trusting their type, and computes Cluster hash slots. */
#pragma once

#include "base/buffer.h"

#include <hiredis/hiredis.h>

constexpr int REDIS_SLOT_COUNT = 16384;

void redis_encode_command(struct buffer *out, const struct bytes *arguments, size_t count);

/* These accept nullptr and any reply type, and return nullptr or false if `reply` does not
 * match. */
const redisReply *redis_reply_get_element(const redisReply *reply, size_t index);
const char *redis_reply_get_string(const redisReply *reply);
bool redis_reply_is_error(const redisReply *reply, const char *code);
/* The value of an integer or decimal string reply if it is from 0 to `maximum`; otherwise -1. */
long redis_reply_get_integer(const redisReply *reply, long maximum);

/* If `key` has a non-empty hash tag (between the first { and the next }), only the tag is
 * hashed. */
unsigned redis_compute_slot(struct bytes key);
