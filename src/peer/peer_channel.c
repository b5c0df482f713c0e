#include "peer/peer_channel.h"

#include "base/memory.h"
#include "protocol/codec.h"

static constexpr char FORMAT_VERSION = 2;

struct bytes peer_channel_build_key(struct peer_channel *channel, const char *suffix)
{
    buffer_clear(&channel->key);
    buffer_add_bytes(&channel->key, buffer_bytes(&channel->name));
    buffer_add_text(&channel->key, suffix);
    return buffer_bytes(&channel->key);
}

struct bytes peer_channel_build_roster_key(struct peer_channel *channel)
{
    return peer_channel_build_key(channel, "live");
}

static struct cipher_context get_context(const struct peer_channel *channel)
{
    return (struct cipher_context){CIPHER_MESSAGE, channel->namespace_id, bytes_from_string("")};
}

void peer_channel_encode(struct peer_channel *channel, enum peer_message_kind kind, uint64_t token,
                         struct bytes body, struct buffer *out)
{
    struct buffer plaintext = {};
    buffer_add(&plaintext, (char[]){FORMAT_VERSION, kind}, 2);
    wire_add_u64(&plaintext, channel->node_id);
    wire_add_u64(&plaintext, ++channel->sequence_number);
    wire_add_u64(&plaintext, redis_cache_get_shared_time(channel->cache));
    wire_add_u64(&plaintext, token);
    buffer_add_bytes(&plaintext, body);
    cipher_encrypt(channel->cache->cipher, get_context(channel), buffer_bytes(&plaintext), out);
    buffer_free(&plaintext);
}

void peer_channel_publish(struct peer_channel *channel, enum peer_message_kind kind, uint64_t token,
                          struct bytes body)
{
    struct buffer message = {};
    peer_channel_encode(channel, kind, token, body, &message);
    wire_add_u64(&message, 0);
    struct bytes command[] = {bytes_from_string("PUBLISH"), buffer_bytes(&channel->name),
                              buffer_bytes(&message)};
    redis_send_command(channel->cache->client, peer_channel_build_roster_key(channel), command,
                       COUNT_OF(command), nullptr, nullptr);
    buffer_free(&message);
}

static bool parse_plaintext(struct peer_channel *channel, struct bytes plaintext,
                            struct peer_message *message)
{
    struct cursor cursor = cursor_from_bytes(plaintext);
    char version = cursor_read_byte(&cursor);
    message->kind = cursor_read_byte(&cursor);
    struct message_origin origin;
    origin.sender_id = message->sender_id = cursor_read_u64(&cursor);
    origin.sequence_number = cursor_read_u64(&cursor);
    origin.sent_at = (int64_t)cursor_read_u64(&cursor);
    message->token = cursor_read_u64(&cursor);
    message->body = cursor.rest;
    if (cursor.failed || version != FORMAT_VERSION)
        return false;
    /* A purge is idempotent, so it applies however late or often it arrives. */
    return message->kind == PEER_PURGES ||
           (origin.sender_id != channel->node_id &&
            replay_filter_admit(&channel->replay_filter, origin,
                                redis_cache_get_shared_time(channel->cache)));
}

bool peer_channel_decode(struct peer_channel *channel, struct bytes published,
                         struct buffer *plaintext, struct peer_message *message)
{
    struct cursor cursor = cursor_from_bytes(published);
    struct bytes value = cursor_read_bytes(&cursor, published.size - sizeof(uint64_t));
    message->record_version = cursor_read_u64(&cursor);
    if (cursor.failed ||
        !cipher_decrypt(channel->cache->cipher, get_context(channel), value, plaintext)) {
        channel->cache->rejected_value_count++;
        return false;
    }
    return parse_plaintext(channel, buffer_bytes(plaintext), message);
}
