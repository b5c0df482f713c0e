#include "peer/peer_bus.h"

#include "base/epoch.h"
#include "base/hash.h"
#include "base/log.h"
#include "base/memory.h"
#include "invalidation/credential_poller.h"
#include "peer/peer_channel.h"
#include "peer/purge_sync.h"
#include "peer/state_receiver.h"
#include "peer/state_sender.h"
#include "postgres/credential_store.h"
#include "protocol/codec.h"
#include "redis/protocol.h"

#include <limits.h>
#include <openssl/crypto.h>
#include <sys/param.h>
#include <unistd.h>

static constexpr int64_t HEARTBEAT_INTERVAL = SECOND;

/* Returns the number of other nodes that sent a heartbeat in the last three seconds. A member
 * with a future time is removed too, since it would never expire. */
static const char UPDATE_ROSTER_SCRIPT[] =
    "local now = redis.call('TIME')[1]"
    " redis.call('ZADD', KEYS[1], now, ARGV[1])"
    " redis.call('ZREMRANGEBYSCORE', KEYS[1], '-inf', now - 4)"
    " redis.call('ZREMRANGEBYSCORE', KEYS[1], now + 1, '+inf')"
    " redis.call('EXPIRE', KEYS[1], 4)"
    " return redis.call('ZCARD', KEYS[1]) - 1";

struct peer_bus {
    struct database *database;
    struct redis_cache *redis_cache;
    struct peer_channel channel;
    struct purge_sync *purge_sync;
    struct state_sender *state_sender;
    struct state_receiver *state_receiver;

    /* The same after a restart, so that a node does not count its previous process as a peer. */
    char *roster_name;
    enum {
        SECRET_UNREAD,
        SECRET_ABSENT,
        SECRET_PRESENT,
    } secret_state;
    uint64_t secret_generation;
    int64_t next_heartbeat_at;
    bool is_heartbeat_pending;
    size_t streamed_prefix_count;
    int64_t readiness_deadline;
    /* 0 while the node waits for peers; otherwise streamed_prefix_count + 1. */
    _Atomic size_t joined_prefix_count;
};

struct peer_bus *peer_bus_new(struct database *database)
{
    struct peer_bus *bus = memory_new(sizeof *bus);
    bus->database = database;
    bus->redis_cache = &database->shard->redis_cache;
    bus->channel.cache = bus->redis_cache;
    bus->purge_sync = purge_sync_new(&bus->channel, database->purges);
    bus->state_sender = state_sender_new(database, &bus->channel);
    bus->state_receiver = state_receiver_new(database, &bus->channel);
    return bus;
}

static void dispatch_message(struct peer_bus *bus, const struct peer_message *message)
{
    struct cursor body = cursor_from_bytes(message->body);
    switch (message->kind) {
    case PEER_HOT_KEY_COUNTS:
        hot_key_detector_import(bus->database->hot_keys, message->body);
        break;
    case PEER_PURGES:
        purge_sync_handle_message(bus->purge_sync, message->record_version, message->body);
        break;
    case PEER_STATE_REQUEST:
        state_sender_handle_request(bus->state_sender, message->token, message->body);
        break;
    case PEER_STATE_OFFER:
        state_receiver_handle_offer(bus->state_receiver, message->token, message->sender_id);
        break;
    case PEER_STATE_DECLINE:
        state_receiver_handle_decline(bus->state_receiver, message->token);
        break;
    case PEER_STATE_ACCEPT:
        if (cursor_read_u64(&body) == bus->channel.node_id)
            state_sender_handle_accept(bus->state_sender, message->token);
        break;
    }
}

static void on_message(void *argument, struct bytes published)
{
    struct peer_bus *bus = argument;
    /* The subscription has started or restarted, so earlier messages were missed. */
    if (!published.data) {
        purge_sync_require_merge(bus->purge_sync);
        state_receiver_schedule_sync(bus->state_receiver);
        bus->next_heartbeat_at = 0;
        return;
    }
    struct buffer plaintext = {};
    struct peer_message message;
    if (bus->secret_state == SECRET_PRESENT &&
        peer_channel_decode(&bus->channel, published, &plaintext, &message))
        dispatch_message(bus, &message);
    buffer_free(&plaintext);
}

static void on_roster(void *argument, const redisReply *reply)
{
    struct peer_bus *bus = argument;
    bus->is_heartbeat_pending = false;
    if (!reply || bus->secret_state != SECRET_PRESENT)
        return;
    long peer_count = redis_reply_get_integer(reply, INT_MAX);
    bus->channel.peer_count = MAX(peer_count, 0);
    purge_sync_check_record(bus->purge_sync);
}

static void publish_hot_key_counts(struct peer_bus *bus, const struct config *config)
{
    bool detects_hot_keys = false;
    for (size_t i = 0; i < config->prefix_count; i++)
        detects_hot_keys |= config->prefixes[i].hot.count > 0;
    struct buffer counts = {};
    if (detects_hot_keys && bus->channel.peer_count > 0)
        hot_key_detector_export(bus->database->hot_keys, &counts);
    if (buffer_size(&counts) > 0)
        peer_channel_publish(&bus->channel, PEER_HOT_KEY_COUNTS, 0, buffer_bytes(&counts));
    buffer_free(&counts);
}

static void send_heartbeat(struct peer_bus *bus, const struct config *config)
{
    bus->next_heartbeat_at = clock_now() + HEARTBEAT_INTERVAL;
    bus->is_heartbeat_pending = true;
    publish_hot_key_counts(bus, config);
    struct bytes key = peer_channel_build_roster_key(&bus->channel);
    struct bytes command[] = {bytes_from_string("EVAL"), bytes_from_string(UPDATE_ROSTER_SCRIPT),
                              bytes_from_string("1"), key, bytes_from_string(bus->roster_name)};
    redis_send_command(bus->redis_cache->client, key, command, COUNT_OF(command), on_roster, bus);
}

static void subscribe_to_namespace(struct peer_bus *bus, const struct catalog *catalog,
                                   uint64_t namespace_id)
{
    char host[HOST_NAME_MAX + 1] = "";
    gethostname(host, HOST_NAME_MAX);
    free(bus->roster_name);
    bus->roster_name = memory_format("%s/%s", host, catalog->config->listen.items[0].text);
    bus->next_heartbeat_at = 0;
    bus->readiness_deadline = clock_now() + PEER_TIMEOUT;
    purge_sync_reset(bus->purge_sync);

    struct peer_channel *channel = &bus->channel;
    channel->namespace_id = namespace_id;
    channel->node_id = 1 + random_below(UINT64_MAX);
    buffer_clear(&channel->name);
    redis_cache_append_namespace(&channel->name, namespace_id);
    buffer_add_byte(&channel->name, '#');
    redis_subscribe(bus->redis_cache->client, buffer_string(&channel->name), on_message, bus);
}

/* Counts the prefixes that the change stream currently keeps fresh. */
static size_t count_streamed_prefixes(const struct database_state *state)
{
    size_t count = 0;
    for (size_t i = 0; i < state->catalog->resolved_prefix_count; i++) {
        const struct resolved_prefix *resolved_prefix = &state->catalog->resolved_prefixes[i];
        count += resolved_prefix_needs_stream(resolved_prefix) &&
                 database_state_is_caching(state, resolved_prefix);
    }
    return count;
}

/* Returns whether readiness should keep waiting. */
static bool exchange_with_peers(struct peer_bus *bus, const struct database_state *state)
{
    if (!bus->is_heartbeat_pending && clock_now() >= bus->next_heartbeat_at)
        send_heartbeat(bus, state->catalog->config);
    purge_sync_send(bus->purge_sync);
    if (!bus->redis_cache->is_synchronized)
        return clock_now() < bus->readiness_deadline;
    if (bus->streamed_prefix_count == 0)
        return false;
    state_receiver_on_tick(bus->state_receiver, state);
    return state_receiver_expects_state(bus->state_receiver);
}

static void update_secret(struct peer_bus *bus)
{
    struct credential_store *credentials = bus->database->credentials;
    uint64_t generation = credential_store_get_cache_secret_generation(credentials);
    if (generation == bus->secret_generation)
        return;
    bus->secret_generation = generation;
    unsigned char secret[CACHE_SECRET_SIZE];
    if (credential_store_get_cache_secret(credentials, secret)) {
        if (bus->secret_state != SECRET_UNREAD)
            log_info("read a new cache secret for Redis");
        bus->secret_state = SECRET_PRESENT;
        cipher_release(bus->redis_cache->cipher);
        bus->redis_cache->cipher = cipher_new(secret);
        OPENSSL_cleanse(secret, sizeof secret);
    } else if (bus->secret_state != SECRET_ABSENT) {
        log_warning(
            "Redis is not used, because the database has no cache secret; run seawall setup");
        bus->secret_state = SECRET_ABSENT;
        purge_sync_reset(bus->purge_sync);
    }
}

void peer_bus_on_tick(struct peer_bus *bus, const struct database_state *state)
{
    if (!bus->redis_cache->client)
        return;
    const struct credential_poller *poller = bus->database->invalidation->credential_poller;
    /* Read first, so that it cannot be true because of a poll whose secret is not applied yet. */
    bool has_polled = credential_poller_has_started(poller);
    update_secret(bus);
    size_t prefix_count = count_streamed_prefixes(state);
    if (bus->secret_state != SECRET_PRESENT) {
        bus->joined_prefix_count = has_polled ? prefix_count + 1 : 0;
        return;
    }
    bus->redis_cache->clock_offset = credential_poller_get_clock_offset(poller);
    uint64_t namespace_id = redis_cache_get_namespace_id(bus->redis_cache, state->catalog);
    if (!bus->roster_name || namespace_id != bus->channel.namespace_id)
        subscribe_to_namespace(bus, state->catalog, namespace_id);
    if (prefix_count > bus->streamed_prefix_count)
        state_receiver_schedule_sync(bus->state_receiver);
    bus->streamed_prefix_count = prefix_count;
    bool is_waiting =
        redis_is_available(bus->redis_cache->client) && exchange_with_peers(bus, state);
    bus->joined_prefix_count = is_waiting ? 0 : prefix_count + 1;
}

/* The comparison fails until a tick has seen every prefix that is streamed now. */
bool peer_bus_has_joined(const struct peer_bus *bus)
{
    epoch_enter();
    const struct database_state *state = database_get_state(bus->database);
    bool has_joined = !bus->redis_cache->client ||
                      (state && bus->joined_prefix_count > count_streamed_prefixes(state));
    epoch_leave();
    return has_joined;
}
