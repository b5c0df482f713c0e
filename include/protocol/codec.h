/* The PostgreSQL wire format: one bounds-checked cursor to read it, and builders to write it. */
#pragma once

#include "base/buffer.h"

#include <endian.h>
#include <stdint.h>

constexpr size_t WIRE_HEADER_SIZE = 5; /* a type byte and a 32-bit length that includes itself */

/* A read past the end returns zero or an empty slice, and sets `failed` permanently. */
struct cursor {
    struct bytes rest;
    bool failed;
};

struct message {
    char type;
    size_t size;       /* of the whole message, header included */
    struct bytes body; /* the part that has been received */
};

enum wire_peek_status {
    WIRE_NO_HEADER,
    WIRE_MALFORMED,
    WIRE_PARTIAL,
    WIRE_COMPLETE,
};

static inline struct cursor cursor_from_bytes(struct bytes bytes)
{
    return (struct cursor){bytes, false};
}

static inline struct bytes cursor_read_bytes(struct cursor *cursor, size_t size)
{
    if (size > cursor->rest.size) {
        *cursor = (struct cursor){{"", 0}, true};
        return cursor->rest;
    }
    struct bytes bytes = {cursor->rest.data, size};
    cursor->rest = bytes_skip(cursor->rest, size);
    return bytes;
}

/* A big-endian number of up to eight bytes. */
static inline uint64_t cursor_read_number(struct cursor *cursor, size_t size)
{
    struct bytes bytes = cursor_read_bytes(cursor, size);
    uint64_t value = 0;
    if (bytes.size == size)
        memcpy((char *)&value + sizeof value - size, bytes.data, size);
    return be64toh(value);
}

static inline char cursor_read_byte(struct cursor *cursor)
{
    return (char)cursor_read_number(cursor, 1);
}

static inline uint16_t cursor_read_u16(struct cursor *cursor)
{
    return (uint16_t)cursor_read_number(cursor, 2);
}

static inline uint32_t cursor_read_u32(struct cursor *cursor)
{
    return (uint32_t)cursor_read_number(cursor, 4);
}

static inline uint64_t cursor_read_u64(struct cursor *cursor)
{
    return cursor_read_number(cursor, 8);
}

/* Reads a NUL-terminated string. The result's size excludes the NUL. */
static inline struct bytes cursor_read_string(struct cursor *cursor)
{
    size_t size = strnlen(cursor->rest.data, cursor->rest.size);
    struct bytes text = cursor_read_bytes(cursor, size + 1);
    return (struct bytes){text.data, cursor->failed ? 0 : size};
}

/* Reads a length-prefixed value, as in Bind and DataRow. For SQL NULL, `data` is nullptr. */
static inline struct bytes cursor_read_value(struct cursor *cursor)
{
    uint32_t size = cursor_read_u32(cursor);
    return size == UINT32_MAX ? (struct bytes){nullptr, 0} : cursor_read_bytes(cursor, size);
}

/* Whether the whole input was consumed and no read failed. */
static inline bool cursor_is_finished(const struct cursor *cursor)
{
    return !cursor->failed && cursor->rest.size == 0;
}

/* Decodes the first message of `input` into `message`, without consuming it. */
static inline enum wire_peek_status wire_peek(struct bytes input, struct message *message)
{
    if (input.size < WIRE_HEADER_SIZE)
        return WIRE_NO_HEADER;
    struct cursor cursor = cursor_from_bytes(input);
    message->type = cursor_read_byte(&cursor);
    uint32_t length = cursor_read_u32(&cursor);
    if (length < 4 || length > INT32_MAX)
        return WIRE_MALFORMED;
    message->size = (size_t)length + 1;
    bool is_complete = input.size >= message->size;
    message->body = is_complete ? cursor_read_bytes(&cursor, length - 4) : cursor.rest;
    return is_complete ? WIRE_COMPLETE : WIRE_PARTIAL;
}

static inline void wire_add_number(struct buffer *out, uint64_t value, size_t size)
{
    value = htobe64(value);
    buffer_add(out, (char *)&value + sizeof value - size, size);
}

static inline void wire_add_u16(struct buffer *out, size_t value)
{
    wire_add_number(out, value, 2);
}

static inline void wire_add_u32(struct buffer *out, size_t value)
{
    wire_add_number(out, value, 4);
}

static inline void wire_add_u64(struct buffer *out, uint64_t value)
{
    wire_add_number(out, value, 8);
}

static inline void wire_add_string(struct buffer *out, const char *text)
{
    buffer_add(out, text, strlen(text) + 1);
}

static inline void wire_add_value(struct buffer *out, struct bytes value)
{
    wire_add_u32(out, value.data ? value.size : UINT32_MAX);
    if (value.data)
        buffer_add_bytes(out, value);
}

/* Appends a message header and returns the offset of its length field. Append the body, then pass
 * the offset to wire_end_message. */
static inline size_t wire_begin_message(struct buffer *out, char type)
{
    buffer_add(out, (char[WIRE_HEADER_SIZE]){type}, WIRE_HEADER_SIZE);
    return buffer_size(out) - 4;
}

static inline void wire_end_message(struct buffer *out, size_t length_offset)
{
    uint32_t length = htobe32((uint32_t)(buffer_size(out) - length_offset));
    memcpy(out->data + out->start + length_offset, &length, sizeof length);
}

static inline void wire_add_message(struct buffer *out, char type, struct bytes body)
{
    size_t length_offset = wire_begin_message(out, type);
    buffer_add_bytes(out, body);
    wire_end_message(out, length_offset);
}

static inline void wire_add_empty_message(struct buffer *out, char type)
{
    buffer_add(out, (char[WIRE_HEADER_SIZE]){type, 0, 0, 0, 4}, WIRE_HEADER_SIZE);
}
