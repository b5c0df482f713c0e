#include "peer/purge_sync.h"

#include "base/memory.h"
#include "protocol/codec.h"
#include "redis/protocol.h"

#include <limits.h>

/* A purge is a 32-bit slot and a 64-bit time. */
static constexpr size_t SLOT_SIZE = 4;
static constexpr size_t PURGE_SIZE = SLOT_SIZE + 8;
/* A field of the record is named by the slot. Its value is the time and the purge's tag. */
static constexpr size_t FIELD_VALUE_SIZE = 8 + CIPHER_TAG_SIZE;
static constexpr size_t MAX_PURGES_PER_MESSAGE = 256;

/* The arguments are the channel, the message, and the purges, each followed by its tag.
 * If Redis refuses writes, the message is still published, with version 0. The record's TTL is
 * longer than that of any entry. */
static const char RECORD_PURGES_SCRIPT[] =
    "local version = redis.pcall('HINCRBY', KEYS[1], 'version', 1)"
    " if type(version) ~= 'number' then version = 0 end"
    " redis.pcall('PUBLISH', ARGV[1], ARGV[2] .. struct.pack('>I8', version))"
    " if version == 0 then return 0 end"
    " for offset = 1, #ARGV[3], 28 do"
    "   local slot, value = ARGV[3]:sub(offset, offset + 3), ARGV[3]:sub(offset + 4, offset + 27)"
    "   local known = redis.call('HGET', KEYS[1], slot)"
    "   if not known or #known ~= 24 or struct.unpack('>I8', known) < struct.unpack('>I8', value)"
    "   then redis.call('HSET', KEYS[1], slot, value) end"
    " end"
    " redis.call('EXPIRE', KEYS[1], 31 * 86400)"
    " return version";
static const char DELETE_FIELD_SCRIPT[] = "if redis.call('HGET', KEYS[1], ARGV[1]) == ARGV[2]"
                                          " then redis.call('HDEL', KEYS[1], ARGV[1]) end";

struct purge_sync {
    struct peer_channel *channel;
    struct purge_table *purges;
    enum {
        RECORD_IDLE,
        RECORD_READING_VERSION,
        RECORD_MERGING,
        RECORD_DISCARDING, /* the pending reply is from the previous namespace */
    } record_state;
    bool needs_merge;
    bool is_sending;
    uint32_t next_slot;
    uint64_t received_version; /* every message up to this version has arrived */
    uint64_t expected_version; /* the record's at the last check; its message is due by the next */
    uint64_t version_at_check; /* received_version when the current check started */
};

struct purge_sync *purge_sync_new(struct peer_channel *channel, struct purge_table *purges)
{
    struct purge_sync *sync = memory_new(sizeof *sync);
    *sync = (struct purge_sync){.channel = channel, .purges = purges};
    return sync;
}

static struct bytes build_record_key(struct purge_sync *sync)
{
    return peer_channel_build_key(sync->channel, "purges");
}

static struct cipher_tag compute_tag(const struct purge_sync *sync, const char *purge)
{
    const struct peer_channel *channel = sync->channel;
    return cipher_compute_tag(
        channel->cache->cipher,
        (struct cipher_context){CIPHER_PURGE, channel->namespace_id, {purge, PURGE_SIZE}});
}

static void merge_purges(struct purge_sync *sync, struct bytes purges, bool is_recorded)
{
    for (struct cursor cursor = cursor_from_bytes(purges); cursor.rest.size >= PURGE_SIZE;) {
        uint32_t slot = cursor_read_u32(&cursor);
        uint64_t time = cursor_read_u64(&cursor);
        if (time < INT64_MAX / 4)
            purge_table_merge(sync->purges, slot,
                              (int64_t)time - sync->channel->cache->clock_offset, is_recorded);
    }
}

void purge_sync_handle_message(struct purge_sync *sync, uint64_t version, struct bytes purges)
{
    merge_purges(sync, purges, false);
    if (version == sync->received_version + 1)
        sync->received_version = version;
}

static void on_purges_sent(void *argument, const redisReply *reply)
{
    struct purge_sync *sync = argument;
    sync->is_sending = false;
    sync->needs_merge |= redis_reply_get_integer(reply, LONG_MAX) <= 0;
    if (reply)
        purge_sync_send(sync);
}

/* Continues where the previous call stopped, so that frequent purges cannot starve other slots. */
static void collect_unsent_purges(struct purge_sync *sync, struct buffer *out)
{
    while (buffer_size(out) < MAX_PURGES_PER_MESSAGE * PURGE_SIZE) {
        int64_t time;
        if (!purge_table_take_unsent(sync->purges, &sync->next_slot, &time)) {
            sync->next_slot = 0;
            return;
        }
        wire_add_u32(out, sync->next_slot);
        wire_add_u64(out, time + sync->channel->cache->clock_offset);
    }
}

static void append_tagged_purges(const struct purge_sync *sync, struct bytes purges,
                                 struct buffer *out)
{
    for (; purges.size > 0; purges = bytes_skip(purges, PURGE_SIZE)) {
        struct cipher_tag tag = compute_tag(sync, purges.data);
        buffer_add(out, purges.data, PURGE_SIZE);
        buffer_add_bytes(out, cipher_tag_bytes(&tag));
    }
}

void purge_sync_send(struct purge_sync *sync)
{
    if (!sync->channel->cache->is_synchronized || sync->record_state == RECORD_MERGING ||
        sync->is_sending)
        return;
    struct buffer purges = {};
    collect_unsent_purges(sync, &purges);
    if (buffer_size(&purges) == 0)
        return;
    struct buffer message = {};
    struct buffer tagged_purges = {};
    peer_channel_encode(sync->channel, PEER_PURGES, 0, buffer_bytes(&purges), &message);
    append_tagged_purges(sync, buffer_bytes(&purges), &tagged_purges);
    struct bytes key = build_record_key(sync);
    struct bytes command[] = {bytes_from_string("EVAL"),
                              bytes_from_string(RECORD_PURGES_SCRIPT),
                              bytes_from_string("1"),
                              key,
                              buffer_bytes(&sync->channel->name),
                              buffer_bytes(&message),
                              buffer_bytes(&tagged_purges)};
    sync->is_sending = true;
    redis_send_command(sync->channel->cache->client, key, command, COUNT_OF(command),
                       on_purges_sent, sync);
    buffer_free(&purges);
    buffer_free(&message);
    buffer_free(&tagged_purges);
}

static struct bytes get_reply_bytes(const redisReply *reply)
{
    return redis_reply_get_string(reply) ? (struct bytes){reply->str, reply->len}
                                         : bytes_from_string("");
}

/* Spares the field if a peer has replaced `value` since it was read. */
static void delete_field(struct purge_sync *sync, struct bytes name, struct bytes value)
{
    struct bytes key = build_record_key(sync);
    struct bytes command[] = {bytes_from_string("EVAL"),
                              bytes_from_string(DELETE_FIELD_SCRIPT),
                              bytes_from_string("1"),
                              key,
                              name,
                              value};
    redis_send_command(sync->channel->cache->client, key, command, COUNT_OF(command), nullptr,
                       nullptr);
}

/* Returns false if the field is not authentic. */
static bool merge_field(struct purge_sync *sync, struct bytes name, struct bytes value)
{
    if (name.size != SLOT_SIZE || value.size != FIELD_VALUE_SIZE)
        return bytes_equal_string(name, "version");
    char purge[PURGE_SIZE];
    memcpy(mempcpy(purge, name.data, SLOT_SIZE), value.data, PURGE_SIZE - SLOT_SIZE);
    struct cipher_tag expected = compute_tag(sync, purge);
    if (!cipher_tag_matches(&expected, bytes_skip(value, PURGE_SIZE - SLOT_SIZE))) {
        /* Its time could keep RECORD_PURGES_SCRIPT from recording purges of the slot. */
        delete_field(sync, name, value);
        return false;
    }
    merge_purges(sync, (struct bytes){purge, sizeof purge}, true);
    return true;
}

static void scan_record(struct purge_sync *sync, const char *scan_cursor);

static void on_record_page(void *argument, const redisReply *reply)
{
    struct purge_sync *sync = argument;
    if (sync->record_state == RECORD_DISCARDING) {
        sync->record_state = RECORD_IDLE;
        return;
    }
    const char *scan_cursor = redis_reply_get_string(redis_reply_get_element(reply, 0));
    const redisReply *fields = redis_reply_get_element(reply, 1);
    for (size_t i = 0; redis_reply_get_element(fields, i); i += 2)
        if (!merge_field(sync, get_reply_bytes(redis_reply_get_element(fields, i)),
                         get_reply_bytes(redis_reply_get_element(fields, i + 1))))
            sync->channel->cache->rejected_value_count++;
    if (scan_cursor && strcmp(scan_cursor, "0") != 0) {
        scan_record(sync, scan_cursor);
        return;
    }
    sync->record_state = RECORD_IDLE;
    sync->needs_merge |= !scan_cursor;
    sync->channel->cache->is_synchronized |= reply != nullptr;
}

static void scan_record(struct purge_sync *sync, const char *scan_cursor)
{
    struct bytes key = build_record_key(sync);
    struct bytes command[] = {bytes_from_string("HSCAN"), key, bytes_from_string(scan_cursor),
                              bytes_from_string("COUNT"), bytes_from_string("1000")};
    redis_send_command(sync->channel->cache->client, key, command, COUNT_OF(command),
                       on_record_page, sync);
}

static void on_record_version(void *argument, const redisReply *reply)
{
    struct purge_sync *sync = argument;
    bool is_discarded = sync->record_state == RECORD_DISCARDING;
    sync->record_state = RECORD_IDLE;
    if (!reply || is_discarded)
        return;
    long number = redis_reply_get_integer(reply, LONG_MAX);
    uint64_t version = number > 0 ? (uint64_t)number : 0;
    bool is_consistent =
        sync->received_version >= sync->expected_version && version >= sync->version_at_check;
    sync->expected_version = version;
    if (is_consistent && !sync->needs_merge)
        return;
    sync->needs_merge = false;
    sync->record_state = RECORD_MERGING;
    sync->received_version = version;
    purge_table_mark_all_unsent(sync->purges);
    scan_record(sync, "0");
}

void purge_sync_require_merge(struct purge_sync *sync)
{
    sync->needs_merge = true;
}

void purge_sync_reset(struct purge_sync *sync)
{
    sync->channel->cache->is_synchronized = false;
    sync->needs_merge = true;
    if (sync->record_state != RECORD_IDLE)
        sync->record_state = RECORD_DISCARDING;
}

void purge_sync_check_record(struct purge_sync *sync)
{
    if (sync->record_state != RECORD_IDLE)
        return;
    sync->record_state = RECORD_READING_VERSION;
    sync->version_at_check = sync->received_version;
    struct bytes key = build_record_key(sync);
    struct bytes command[] = {bytes_from_string("HGET"), key, bytes_from_string("version")};
    redis_send_command(sync->channel->cache->client, key, command, COUNT_OF(command),
                       on_record_version, sync);
}
