#include "storage/entry_codec.h"

#include "protocol/codec.h"
#include "protocol/message_types.h"

/* "SW", and the format version. */
static constexpr uint32_t FORMAT_MAGIC = 0x5357'0002;
static constexpr char PADDING[ENTRY_BLOCK_SIZE] = {};

static struct bytes get_padding(size_t content_size)
{
    return (struct bytes){PADDING, -content_size % sizeof PADDING};
}

void entry_encode(struct buffer *out, const struct entry *entry, int64_t clock_offset)
{
    size_t start = buffer_size(out);
    wire_add_u32(out, FORMAT_MAGIC);
    wire_add_u64(out, entry->validity.valid_lsn);
    wire_add_u64(out, entry->validity.load_started_at + clock_offset);
    wire_add_u64(out, entry->validity.expires_at + clock_offset);
    wire_add_u32(out, entry->description_size);
    wire_add_u32(out, entry->row_count);
    wire_add_value(out, entry_get_reply(entry));
    buffer_add_bytes(out, get_padding(buffer_size(out) - start));
}

static bool is_valid_reply(struct bytes reply, size_t description_size, size_t row_count)
{
    struct message message;
    if (description_size > 0 &&
        (wire_peek(reply, &message) != WIRE_COMPLETE || message.type != PqMsg_RowDescription ||
         message.size != description_size))
        return false;
    reply = bytes_skip(reply, description_size);
    for (size_t i = 0; i <= row_count; i++) {
        if (wire_peek(reply, &message) != WIRE_COMPLETE ||
            message.type != (i < row_count ? PqMsg_DataRow : PqMsg_CommandComplete))
            return false;
        reply = bytes_skip(reply, message.size);
    }
    return reply.size == 0;
}

struct entry *entry_decode(struct bytes encoded, struct bytes cache_key)
{
    struct cursor cursor = cursor_from_bytes(encoded);
    if (cursor_read_u32(&cursor) != FORMAT_MAGIC)
        return nullptr;
    uint64_t valid_lsn = cursor_read_u64(&cursor);
    uint64_t load_started_at = cursor_read_u64(&cursor);
    uint64_t expires_at = cursor_read_u64(&cursor);
    size_t description_size = cursor_read_u32(&cursor);
    size_t row_count = cursor_read_u32(&cursor);
    struct bytes reply = cursor_read_bytes(&cursor, cursor_read_u32(&cursor));
    /* The bounds on the times keep later additions from overflowing. */
    if (cursor.failed || !bytes_equal(cursor.rest, get_padding(encoded.size - cursor.rest.size)) ||
        valid_lsn > INT64_MAX || load_started_at > INT64_MAX / 4 || expires_at > INT64_MAX / 2 ||
        !is_valid_reply(reply, description_size, row_count))
        return nullptr;
    struct entry *entry = entry_new(cache_key, reply, description_size, row_count);
    entry->validity =
        (struct entry_validity){valid_lsn, (int64_t)load_started_at, (int64_t)expires_at};
    return entry;
}
