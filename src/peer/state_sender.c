#include "peer/state_sender.h"

#include "base/epoch.h"
#include "base/memory.h"
#include "invalidation/invalidation_thread.h"
#include "invalidation/state_snapshot.h"
#include "peer/state_transfer.h"

#include <sys/param.h>

static constexpr char CHUNK_TTL_MILLISECONDS[] = "10000";

struct state_sender {
    struct database *database;
    struct peer_channel *channel;
    uint64_t token; /* of the transfer in progress, or 0 */
    size_t sent_size;
    struct buffer snapshot; /* belongs to the invalidation thread while `task` is there */
    struct task task;
};

struct state_sender *state_sender_new(struct database *database, struct peer_channel *channel)
{
    struct state_sender *sender = memory_new(sizeof *sender);
    *sender = (struct state_sender){.database = database, .channel = channel};
    return sender;
}

static void send_chunk(struct state_sender *sender);

static void on_chunk_sent(void *argument, const redisReply *reply)
{
    struct state_sender *sender = argument;
    sender->sent_size += STATE_CHUNK_SIZE;
    if (reply && reply->type == REDIS_REPLY_STATUS &&
        sender->sent_size <= buffer_size(&sender->snapshot)) {
        send_chunk(sender);
        return;
    }
    buffer_free(&sender->snapshot);
    sender->token = sender->sent_size = 0;
}

static void send_chunk(struct state_sender *sender)
{
    struct bytes chunk = bytes_skip(buffer_bytes(&sender->snapshot), sender->sent_size);
    chunk.size = MIN(chunk.size, STATE_CHUNK_SIZE);
    struct bytes key =
        state_transfer_build_chunk_key(sender->channel, sender->token, sender->sent_size);
    struct redis_cache *cache = sender->channel->cache;
    struct buffer value = {};
    cipher_encrypt(cache->cipher, state_transfer_get_chunk_context(sender->channel, key), chunk,
                   &value);
    struct bytes command[] = {bytes_from_string("SET"), key, buffer_bytes(&value),
                              bytes_from_string("PX"), bytes_from_string(CHUNK_TTL_MILLISECONDS)};
    redis_send_command(cache->client, key, command, COUNT_OF(command), on_chunk_sent, sender);
    buffer_free(&value);
}

static void on_snapshot_written(struct task *task)
{
    send_chunk(CONTAINER_OF(task, struct state_sender, task));
}

/* On the invalidation thread. */
static void write_snapshot(struct task *task)
{
    struct state_sender *sender = CONTAINER_OF(task, struct state_sender, task);
    invalidation_thread_write_snapshot(sender->database->invalidation, &sender->snapshot);
    event_loop_post(sender->database->shard->loop, task, on_snapshot_written);
}

void state_sender_handle_request(struct state_sender *sender, uint64_t token, struct bytes summary)
{
    epoch_enter();
    enum snapshot_usefulness usefulness =
        state_snapshot_evaluate(database_get_state(sender->database), summary);
    epoch_leave();
    struct peer_channel *channel = sender->channel;
    if (usefulness == SNAPSHOT_USELESS)
        peer_channel_publish(channel, PEER_STATE_DECLINE, token, bytes_from_string(""));
    else if (usefulness == SNAPSHOT_USEFUL && sender->token == 0)
        peer_channel_publish(channel, PEER_STATE_OFFER, token, bytes_from_string(""));
}

void state_sender_handle_accept(struct state_sender *sender, uint64_t token)
{
    if (sender->token != 0)
        return;
    sender->token = token;
    event_loop_post(sender->database->invalidation->loop, &sender->task, write_snapshot);
}
