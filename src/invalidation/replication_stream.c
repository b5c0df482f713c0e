#include "invalidation/replication_stream.h"

#include "base/buffer.h"
#include "base/clock.h"
#include "base/memory.h"
#include "invalidation/lsn.h"
#include "protocol/codec.h"

#include <stdlib.h>

static constexpr int64_t STATUS_INTERVAL = 100 * MILLISECOND;
static constexpr int64_t IDLE_STATUS_INTERVAL = 5 * SECOND;
static constexpr int64_t KEEPALIVE_TIMEOUT = 60 * SECOND;
/* 2000-01-01 as Unix time. */
static constexpr int64_t POSTGRES_EPOCH = 946684800 * SECOND;

enum : char {
    PqReplMsg_WALData = 'w',
    PqReplMsg_Keepalive = 'k',
    PqReplMsg_StandbyStatusUpdate = 'r',
};

/* The WAL sender delivers no commit while it sends a stream block, so blocks are kept short. */
static constexpr char LIMIT_DECODING_MEMORY_SQL[] =
    "SELECT set_config('logical_decoding_work_mem', '4MB', false)"
    " WHERE pg_size_bytes(current_setting('logical_decoding_work_mem')) > pg_size_bytes('4MB')";

struct replication_stream {
    struct invalidation *invalidation;
    struct slot *slot;
    struct invalidator *invalidator;
    const struct replication_stream_callbacks *callbacks;
    void *owner;
    struct libpq_connection *connection;

    bool is_streaming;
    uint64_t start_lsn;
    uint64_t acknowledged_lsn;
    uint64_t sent_lsn; /* acknowledged_lsn at the last status update */
    int64_t status_sent_at;
    int64_t keepalive_requested_at; /* 0 unless a reply is outstanding */
};

static void send_status(struct replication_stream *stream, bool requests_reply)
{
    struct buffer status = {};
    buffer_add_byte(&status, PqReplMsg_StandbyStatusUpdate);
    wire_add_u64(&status, stream->acknowledged_lsn); /* written */
    wire_add_u64(&status, stream->acknowledged_lsn); /* flushed */
    wire_add_u64(&status, stream->acknowledged_lsn); /* applied */
    wire_add_u64(&status, clock_wall() - POSTGRES_EPOCH);
    buffer_add_byte(&status, requests_reply);
    PQputCopyData(libpq_connection_get_handle(stream->connection), status.data,
                  (int)buffer_size(&status));
    libpq_connection_flush(stream->connection);
    buffer_free(&status);
    stream->sent_lsn = stream->acknowledged_lsn;
    stream->status_sent_at = clock_now();
    if (requests_reply && stream->keepalive_requested_at == 0)
        stream->keepalive_requested_at = stream->status_sent_at;
}

void replication_stream_acknowledge(struct replication_stream *stream, uint64_t lsn)
{
    stream->acknowledged_lsn = lsn_max(stream->acknowledged_lsn, lsn);
    int64_t interval =
        stream->acknowledged_lsn > stream->sent_lsn ? STATUS_INTERVAL : IDLE_STATUS_INTERVAL;
    if (stream->is_streaming && clock_now() - stream->status_sent_at > interval)
        send_status(stream, false);
}

void replication_stream_request_keepalive(struct replication_stream *stream)
{
    if (stream->is_streaming)
        send_status(stream, true);
}

bool replication_stream_is_unresponsive(const struct replication_stream *stream)
{
    return stream->keepalive_requested_at != 0 &&
           clock_now() - stream->keepalive_requested_at > KEEPALIVE_TIMEOUT;
}

/* Returns false if `message` is malformed. */
static bool handle_message(struct replication_stream *stream, struct bytes message)
{
    struct cursor cursor = cursor_from_bytes(message);
    char type = cursor_read_byte(&cursor);
    uint64_t lsn = cursor_read_u64(&cursor);
    if (type == PqReplMsg_WALData) {
        cursor_read_u64(&cursor); /* end of WAL */
        cursor_read_u64(&cursor); /* send time */
        return invalidator_handle_message(
            stream->invalidator, invalidation_get_mutable_state(stream->invalidation), cursor.rest);
    }
    cursor_read_u64(&cursor); /* send time */
    bool requests_reply = cursor_read_byte(&cursor);
    if (type != PqReplMsg_Keepalive || cursor.failed)
        return false;
    if (requests_reply)
        send_status(stream, false);
    if (!invalidator_is_receiving_commit(stream->invalidator))
        stream->callbacks->on_progress(stream->owner, lsn);
    return true;
}

static void on_readable(void *owner)
{
    struct replication_stream *stream = owner;
    if (!stream->is_streaming)
        return;
    PGconn *handle = libpq_connection_get_handle(stream->connection);
    stream->keepalive_requested_at = 0;
    char *data;
    int size;
    while ((size = PQgetCopyData(handle, &data, 1)) > 0) {
        bool is_valid = handle_message(stream, (struct bytes){data, size});
        PQfreemem(data);
        if (!is_valid) {
            stream->callbacks->on_protocol_error(
                stream->owner,
                "PostgreSQL sent a replication message that Seawall does not understand");
            return;
        }
    }
    if (size == 0) {
        stream->callbacks->on_input_processed(stream->owner);
        return;
    }
    if (!PQisBusy(handle))
        PQclear(PQgetResult(handle));
    libpq_connection_fail(stream->connection,
                          *PQerrorMessage(handle) ? PQerrorMessage(handle) : "PostgreSQL ended it");
}

static void on_replication_started(void *owner, const PGresult *)
{
    struct replication_stream *stream = owner;
    stream->is_streaming = true;
    stream->callbacks->on_started(stream->owner, stream->start_lsn);
    on_readable(stream);
}

static void start_replication(struct replication_stream *stream)
{
    const struct config *config = invalidation_get_catalog(stream->invalidation)->config;
    struct buffer publication = {};
    struct buffer sql = {};
    buffer_add_quoted(&publication, '"', bytes_from_string(config->publication));
    buffer_format(&sql,
                  "START_REPLICATION SLOT %s LOGICAL 0/0 (proto_version '2', streaming 'on',"
                  " messages 'true', publication_names ",
                  stream->slot->name);
    buffer_add_quoted(&sql, '\'', buffer_bytes(&publication));
    buffer_add_byte(&sql, ')');
    libpq_connection_send_query(stream->connection, buffer_string(&sql), on_replication_started);
    buffer_free(&publication);
    buffer_free(&sql);
}

static void on_slot_created(void *owner, const PGresult *result)
{
    constexpr int COLUMN_CONSISTENT_POINT = 1;
    struct replication_stream *stream = owner;
    slot_end_creation(stream->slot);
    stream->start_lsn = PQntuples(result) == 1 && PQnfields(result) > COLUMN_CONSISTENT_POINT
                            ? lsn_parse(PQgetvalue(result, 0, COLUMN_CONSISTENT_POINT))
                            : 0;
    if (stream->start_lsn == 0)
        stream->callbacks->on_protocol_error(stream->owner, "PostgreSQL gave its slot no position");
    else
        start_replication(stream);
}

static void create_slot(void *owner, const PGresult *timeouts)
{
    struct replication_stream *stream = owner;
    char *command = slot_begin_creation(stream->slot, timeouts);
    libpq_connection_send_query(stream->connection, command, on_slot_created);
    free(command);
}

static void on_opened(void *owner)
{
    struct replication_stream *stream = owner;
    if (!stream->callbacks->check_server(stream->owner, stream->connection))
        return;
    char *sql = slot_format_timeouts_sql(stream->slot);
    libpq_connection_send_query(stream->connection, sql, create_slot);
    free(sql);
}

static void on_lost(void *owner, const char *reason)
{
    struct replication_stream *stream = owner;
    stream->callbacks->on_connection_lost(stream->owner, reason);
}

struct replication_stream *
replication_stream_new(struct invalidation *invalidation, struct slot *slot,
                       struct invalidator *invalidator,
                       const struct replication_stream_callbacks *callbacks, void *owner)
{
    static const struct libpq_connection_options options = {
        .name = "seawall feed",
        .replication = true,
        .settings = LIMIT_DECODING_MEMORY_SQL,
        .opened = on_opened,
        .readable = on_readable,
        .lost = on_lost,
    };
    struct replication_stream *stream = memory_new(sizeof *stream);
    *stream = (struct replication_stream){
        .invalidation = invalidation,
        .slot = slot,
        .invalidator = invalidator,
        .callbacks = callbacks,
        .owner = owner,
        .connection = libpq_connection_new(invalidation->loop, &options, stream),
    };
    return stream;
}

void replication_stream_open(struct replication_stream *stream, const char *conninfo)
{
    libpq_connection_open(stream->connection, conninfo);
}

void replication_stream_close(struct replication_stream *stream)
{
    libpq_connection_close(stream->connection);
    slot_release(stream->slot);
    invalidator_reset(stream->invalidator);
    stream->is_streaming = false;
    stream->acknowledged_lsn = stream->sent_lsn = 0;
    stream->keepalive_requested_at = 0;
}
