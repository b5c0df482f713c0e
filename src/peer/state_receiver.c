#include "peer/state_receiver.h"

#include "base/backoff.h"
#include "base/hash.h"
#include "base/log.h"
#include "base/memory.h"
#include "invalidation/invalidation_thread.h"
#include "invalidation/state_snapshot.h"
#include "peer/state_transfer.h"
#include "protocol/codec.h"
#include "redis/protocol.h"

static constexpr int64_t SYNC_TIMEOUT = 30 * SECOND;
static constexpr int64_t CHUNK_TIMEOUT = 2 * SECOND;
static constexpr int64_t MIN_RETRY_DELAY = 20 * MILLISECOND;
static constexpr int64_t MAX_RETRY_DELAY = SECOND;
static constexpr size_t MAX_SNAPSHOT_SIZE = 16 * INVALIDATION_TABLE_SIZE;

struct state_receiver {
    struct database *database;
    struct peer_channel *channel;
    enum {
        RECEIVER_IDLE,
        RECEIVER_REQUESTING,
        RECEIVER_DOWNLOADING,
        RECEIVER_MERGING, /* retried until this node's stream has caught up with the snapshot */
    } state;
    bool is_awaiting_reply; /* from Redis or from the invalidation thread */
    bool is_sync_scheduled;
    uint64_t token; /* of the current attempt, or 0 before its request is published */
    size_t decline_count;
    struct backoff backoff;
    int64_t retry_delay; /* of the current attempt */
    int64_t retry_at;    /* when the attempt, or the wait for a chunk, ends */
    int64_t sync_deadline;
    int64_t readiness_deadline;

    /* These belong to the invalidation thread while `task` is there. */
    struct buffer snapshot;
    enum snapshot_usefulness merge_result;
    struct task task;
};

struct state_receiver *state_receiver_new(struct database *database, struct peer_channel *channel)
{
    struct state_receiver *receiver = memory_new(sizeof *receiver);
    *receiver = (struct state_receiver){
        .database = database,
        .channel = channel,
        .backoff = {.min_delay = MIN_RETRY_DELAY, .max_delay = MAX_RETRY_DELAY},
    };
    return receiver;
}

static void schedule_attempt(struct state_receiver *receiver, int64_t delay)
{
    buffer_free(&receiver->snapshot);
    receiver->state = RECEIVER_REQUESTING;
    receiver->token = 0;
    receiver->retry_at = clock_now() + delay;
}

static void on_merged(struct task *task)
{
    struct state_receiver *receiver = CONTAINER_OF(task, struct state_receiver, task);
    receiver->is_awaiting_reply = false;
    if (receiver->merge_result == SNAPSHOT_USEFUL) {
        log_info("took over a peer's change stamps, so the entries in Redis can be used");
        schedule_attempt(receiver, 0);
    } else if (receiver->merge_result == SNAPSHOT_USELESS) {
        log_warning("a peer's change stamps were damaged or outdated, and are ignored");
        schedule_attempt(receiver, MAX_RETRY_DELAY);
    }
}

/* On the invalidation thread. */
static void merge_snapshot(struct task *task)
{
    struct state_receiver *receiver = CONTAINER_OF(task, struct state_receiver, task);
    receiver->merge_result = invalidation_thread_merge_snapshot(receiver->database->invalidation,
                                                                buffer_bytes(&receiver->snapshot));
    event_loop_post(receiver->database->shard->loop, task, on_merged);
}

static struct bytes build_next_chunk_key(struct state_receiver *receiver)
{
    return state_transfer_build_chunk_key(receiver->channel, receiver->token,
                                          buffer_size(&receiver->snapshot));
}

static void send_chunk_command(struct state_receiver *receiver, const char *name,
                               redis_callback *callback)
{
    struct bytes key = build_next_chunk_key(receiver);
    struct bytes command[] = {bytes_from_string(name), key};
    redis_send_command(receiver->channel->cache->client, key, command, COUNT_OF(command), callback,
                       receiver);
}

/* Returns false, and appends nothing to the snapshot, unless `value` is its next chunk. */
static bool append_chunk(struct state_receiver *receiver, struct bytes value)
{
    struct peer_channel *channel = receiver->channel;
    struct cipher_context context =
        state_transfer_get_chunk_context(channel, build_next_chunk_key(receiver));
    return cipher_decrypt(channel->cache->cipher, context, value, &receiver->snapshot);
}

static void download_chunk(struct state_receiver *receiver);

static void on_chunk(void *argument, const redisReply *reply)
{
    struct state_receiver *receiver = argument;
    receiver->is_awaiting_reply = false;
    if (!redis_reply_get_string(reply))
        return;
    send_chunk_command(receiver, "DEL", nullptr);
    size_t offset = buffer_size(&receiver->snapshot);
    if (!append_chunk(receiver, (struct bytes){reply->str, reply->len})) {
        receiver->channel->cache->rejected_value_count++;
        schedule_attempt(receiver, MAX_RETRY_DELAY);
        return;
    }
    size_t size = buffer_size(&receiver->snapshot);
    if (size - offset != STATE_CHUNK_SIZE || size >= MAX_SNAPSHOT_SIZE) {
        receiver->state = RECEIVER_MERGING;
        return;
    }
    receiver->retry_at = clock_now() + CHUNK_TIMEOUT;
    receiver->readiness_deadline = clock_now() + PEER_TIMEOUT;
    download_chunk(receiver);
}

static void download_chunk(struct state_receiver *receiver)
{
    receiver->is_awaiting_reply = true;
    send_chunk_command(receiver, "GET", on_chunk);
}

static void start_attempt(struct state_receiver *receiver, const struct database_state *state)
{
    receiver->token = 1 + random_below(UINT64_MAX);
    receiver->decline_count = 0;
    receiver->retry_delay = backoff_next(&receiver->backoff);
    receiver->retry_at = clock_now() + receiver->retry_delay;
    struct buffer summary = {};
    state_snapshot_summarize(&summary, state);
    peer_channel_publish(receiver->channel, PEER_STATE_REQUEST, receiver->token,
                         buffer_bytes(&summary));
    buffer_free(&summary);
}

void state_receiver_schedule_sync(struct state_receiver *receiver)
{
    receiver->is_sync_scheduled = true;
}

static void start_sync(struct state_receiver *receiver, int64_t now)
{
    receiver->is_sync_scheduled = false;
    receiver->sync_deadline = now + SYNC_TIMEOUT;
    receiver->readiness_deadline = now + PEER_TIMEOUT;
    backoff_reset(&receiver->backoff);
    schedule_attempt(receiver, 0);
}

/* With no known peer, attempts continue for over half a second, because Redis may just have lost
 * the roster. */
static bool have_all_peers_declined(const struct state_receiver *receiver)
{
    return receiver->state == RECEIVER_REQUESTING && receiver->token != 0 &&
           receiver->decline_count >= receiver->channel->peer_count &&
           (receiver->decline_count > 0 || receiver->retry_delay >= MAX_RETRY_DELAY / 2);
}

void state_receiver_on_tick(struct state_receiver *receiver, const struct database_state *state)
{
    int64_t now = clock_now();
    if (receiver->is_awaiting_reply)
        return;
    if (receiver->is_sync_scheduled &&
        (receiver->state == RECEIVER_IDLE || receiver->state == RECEIVER_REQUESTING))
        start_sync(receiver, now);
    if (now > receiver->sync_deadline || have_all_peers_declined(receiver)) {
        buffer_free(&receiver->snapshot);
        receiver->state = RECEIVER_IDLE;
    } else if (receiver->state == RECEIVER_REQUESTING && now >= receiver->retry_at) {
        start_attempt(receiver, state);
    } else if (receiver->state == RECEIVER_DOWNLOADING && now >= receiver->retry_at) {
        schedule_attempt(receiver, 0);
    } else if (receiver->state == RECEIVER_DOWNLOADING) {
        download_chunk(receiver);
    } else if (receiver->state == RECEIVER_MERGING) {
        receiver->is_awaiting_reply = true;
        event_loop_post(receiver->database->invalidation->loop, &receiver->task, merge_snapshot);
    }
}

static bool is_current_attempt(const struct state_receiver *receiver, uint64_t token)
{
    return receiver->state == RECEIVER_REQUESTING && token == receiver->token;
}

void state_receiver_handle_offer(struct state_receiver *receiver, uint64_t token,
                                 uint64_t sender_id)
{
    if (!is_current_attempt(receiver, token))
        return;
    receiver->state = RECEIVER_DOWNLOADING;
    receiver->retry_at = clock_now() + CHUNK_TIMEOUT;
    struct buffer body = {};
    wire_add_u64(&body, sender_id);
    peer_channel_publish(receiver->channel, PEER_STATE_ACCEPT, token, buffer_bytes(&body));
    buffer_free(&body);
}

void state_receiver_handle_decline(struct state_receiver *receiver, uint64_t token)
{
    receiver->decline_count += is_current_attempt(receiver, token);
}

bool state_receiver_expects_state(const struct state_receiver *receiver)
{
    return receiver->channel->peer_count > 0 &&
           (receiver->is_sync_scheduled ||
            (receiver->state != RECEIVER_IDLE && clock_now() < receiver->readiness_deadline));
}
