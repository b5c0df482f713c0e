#include "storage/redis_cache.h"

#include "base/memory.h"
#include "protocol/codec.h"
#include "redis/protocol.h"
#include "storage/entry_codec.h"
#include "storage/expiry.h"

#include <inttypes.h>
#include <stdio.h>
#include <sys/param.h>

/* Applies to `ttl = never` too, because a restart of PostgreSQL abandons the whole namespace. */
static constexpr int64_t MAX_REDIS_TTL = 30 * 86400 * SECOND;
static constexpr size_t MAX_READABLE_KEY_SIZE = 100;
static constexpr char LOCK_SUFFIX[] = ":lock";

static void append_hex(struct buffer *out, uint64_t value, size_t digit_count)
{
    while (digit_count-- > 0)
        buffer_add_byte(out, "0123456789abcdef"[value >> 4 * digit_count & 15]);
}

uint64_t redis_cache_get_namespace_id(const struct redis_cache *cache,
                                      const struct catalog *catalog)
{
    return catalog->server_instance_id ^ cipher_get_key_id(cache->cipher);
}

void redis_cache_append_namespace(struct buffer *out, uint64_t namespace_id)
{
    buffer_add_text(out, "seawall:");
    append_hex(out, namespace_id, 16);
    buffer_add_byte(out, ':');
}

static void append_escaped_key(struct buffer *out, struct bytes row_key)
{
    for (size_t i = 0; i < MIN(row_key.size, MAX_READABLE_KEY_SIZE); i++) {
        unsigned char byte = row_key.data[i];
        bool is_plain = byte > ' ' && byte != 0x7f && !strchr("{}%", byte);
        buffer_add_byte(out, is_plain ? (char)byte : '%');
        if (!is_plain)
            append_hex(out, byte, 2);
    }
}

/* NAMESPACE PREFIX:FIRST_ROW_KEY:{HASH}. The braces are a Cluster hash tag. The hash is keyed,
 * because the cache key contains parameter values. */
struct redis_cache_keys redis_cache_build_keys(const struct redis_cache *cache,
                                               const struct owned_request *owned)
{
    uint64_t namespace_id = redis_cache_get_namespace_id(cache, owned->request.plan->catalog);
    struct cipher_tag hash = cipher_compute_tag(
        cache->cipher, (struct cipher_context){CIPHER_ENTRY_NAME, namespace_id, owned->cache_key});
    struct buffer name = {};
    redis_cache_append_namespace(&name, namespace_id);
    buffer_add_text(&name, owned_request_get_prefix(owned)->name);
    buffer_add_byte(&name, ':');
    struct cursor row_keys = cursor_from_bytes(owned->row_keys.texts);
    append_escaped_key(&name, cursor_read_value(&row_keys));
    size_t key_count = owned->row_keys.count;
    buffer_add_text(&name, key_count > 1 ? ",...:{" : key_count == 1 ? ":{" : "{");
    for (size_t i = 0; i < sizeof hash.bytes; i++)
        append_hex(&name, (unsigned char)hash.bytes[i], 2);
    buffer_add_byte(&name, '}');
    size_t entry_key_size = buffer_size(&name);
    buffer_add_text(&name, LOCK_SUFFIX);
    return (struct redis_cache_keys){{name.data, entry_key_size},
                                     buffer_bytes(&name),
                                     cipher_retain(cache->cipher),
                                     namespace_id};
}

void redis_cache_free_keys(struct redis_cache_keys *keys)
{
    free((char *)keys->entry.data);
    cipher_release(keys->cipher);
    *keys = (struct redis_cache_keys){};
}

bool redis_cache_admits(const struct redis_cache *cache, const struct request *request, bool is_hot)
{
    return cache->client && request->kind != REQUEST_DESCRIBE &&
           admission_accepts(request_get_prefix(request)->redis, is_hot) &&
           cache->is_synchronized && redis_is_available(cache->client);
}

void redis_cache_get(const struct redis_cache *cache, struct bytes key, redis_callback *callback,
                     void *argument)
{
    struct bytes command[] = {bytes_from_string("GET"), key};
    redis_send_command(cache->client, key, command, COUNT_OF(command), callback, argument);
}

static void convert_times(const struct redis_cache *cache, const struct prefix *prefix,
                          struct entry *entry)
{
    entry->validity.load_started_at -= cache->clock_offset;
    /* The node that stored the entry may be configured with a longer TTL. */
    int64_t latest_expiry = expiry_get_upper_bound(prefix, entry);
    entry->validity.expires_at =
        MIN(entry->validity.expires_at - cache->clock_offset, latest_expiry);
}

bool redis_cache_decode_reply(const struct redis_cache *cache, const struct redis_cache_keys *keys,
                              const struct owned_request *owned, const redisReply *reply,
                              struct entry **entry)
{
    *entry = nullptr;
    if (!redis_reply_get_string(reply))
        return !redis_reply_is_error(reply, "WRONGTYPE");
    struct cipher_context context = {CIPHER_ENTRY, keys->namespace_id, owned->cache_key};
    struct buffer encoded = {};
    bool is_authentic =
        cipher_decrypt(keys->cipher, context, (struct bytes){reply->str, reply->len}, &encoded);
    if (is_authentic)
        *entry = entry_decode(buffer_bytes(&encoded), owned->cache_key);
    buffer_free(&encoded);
    if (*entry)
        convert_times(cache, owned_request_get_prefix(owned), *entry);
    return is_authentic;
}

void redis_cache_store(const struct redis_cache *cache, const struct redis_cache_keys *keys,
                       const struct prefix *prefix, const struct entry *entry)
{
    int64_t stale_period =
        prefix->fallback == FALLBACK_STALE ? prefix->max_stale : expiry_get_stale_period(prefix);
    int64_t ttl = entry->validity.expires_at - clock_wall() + stale_period;
    if (ttl < MILLISECOND)
        return;
    struct buffer encoded = {};
    entry_encode(&encoded, entry, cache->clock_offset);
    struct cipher_context context = {CIPHER_ENTRY, keys->namespace_id, entry_get_cache_key(entry)};
    struct buffer value = {};
    cipher_encrypt(keys->cipher, context, buffer_bytes(&encoded), &value);
    buffer_free(&encoded);
    char milliseconds[24];
    snprintf(milliseconds, sizeof milliseconds, "%" PRId64, MIN(ttl, MAX_REDIS_TTL) / MILLISECOND);
    struct bytes command[] = {bytes_from_string("SET"), keys->entry, buffer_bytes(&value),
                              bytes_from_string("PX"), bytes_from_string(milliseconds)};
    redis_send_command(cache->client, keys->entry, command, COUNT_OF(command), nullptr, nullptr);
    buffer_free(&value);
}
