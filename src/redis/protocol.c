#include "redis/protocol.h"

#include "protocol/resp.h"

#include <stdint.h>
#include <stdlib.h>

/* hiredis's formatter costs an allocation for each command and a printf for each argument. */
void redis_encode_command(struct buffer *out, const struct bytes *arguments, size_t count)
{
    wire_add_resp_number(out, '*', count);
    for (size_t i = 0; i < count; i++)
        wire_add_resp_bulk(out, arguments[i]);
}

const redisReply *redis_reply_get_element(const redisReply *reply, size_t index)
{
    bool exists = reply && reply->type == REDIS_REPLY_ARRAY && index < reply->elements;
    return exists ? reply->element[index] : nullptr;
}

const char *redis_reply_get_string(const redisReply *reply)
{
    return reply && reply->type == REDIS_REPLY_STRING ? reply->str : nullptr;
}

bool redis_reply_is_error(const redisReply *reply, const char *code)
{
    return reply && reply->type == REDIS_REPLY_ERROR &&
           bytes_equal_string((struct bytes){reply->str, strcspn(reply->str, " ")}, code);
}

long redis_reply_get_integer(const redisReply *reply, long maximum)
{
    const char *text = redis_reply_get_string(reply);
    long long number = -1;
    if (text && *text && !text[strspn(text, "0123456789")])
        number = strtoll(text, nullptr, 10);
    else if (reply && reply->type == REDIS_REPLY_INTEGER)
        number = reply->integer;
    return number >= 0 && number <= maximum ? (long)number : -1;
}

/* CRC-16/XMODEM, a byte at a time. */
static uint16_t compute_crc16(struct bytes bytes)
{
    uint16_t sum = 0;
    for (size_t i = 0; i < bytes.size; i++) {
        unsigned mixed = (sum >> 8) ^ (unsigned char)bytes.data[i];
        mixed ^= mixed >> 4;
        sum = (uint16_t)(((unsigned)sum << 8) ^ (mixed << 12) ^ (mixed << 5) ^ mixed);
    }
    return sum;
}

unsigned redis_compute_slot(struct bytes key)
{
    const char *open = key.size ? memchr(key.data, '{', key.size) : nullptr;
    const char *close = open ? memchr(open, '}', key.data + key.size - open) : nullptr;
    if (close && close > open + 1)
        key = (struct bytes){open + 1, close - open - 1};
    return compute_crc16(key) % REDIS_SLOT_COUNT;
}
