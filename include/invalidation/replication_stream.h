/*
 * The logical replication connection. It creates a temporary slot, which retains no WAL once this
 * process has exited, passes pgoutput messages to the invalidator, and sends status updates.
 */
#pragma once

#include "invalidation/invalidation.h"
#include "invalidation/invalidator.h"
#include "invalidation/slot.h"
#include "postgres/libpq_connection.h"

struct replication_stream;

struct replication_stream_callbacks {
    /* Returns false, after closing the stream, if the connection reached another server. */
    bool (*check_server)(void *owner, const struct libpq_connection *connection);
    /* The stream will deliver every commit from start_lsn on. */
    void (*on_started)(void *owner, uint64_t start_lsn);
    /* A keepalive message says that every commit below `lsn` has been delivered. */
    void (*on_progress)(void *owner, uint64_t lsn);
    /* All input received so far has been processed. */
    void (*on_input_processed)(void *owner);
    /* Each of these must close the stream. */
    void (*on_protocol_error)(void *owner, const char *reason);
    void (*on_connection_lost)(void *owner, const char *reason);
};

struct replication_stream *
replication_stream_new(struct invalidation *invalidation, struct slot *slot,
                       struct invalidator *invalidator,
                       const struct replication_stream_callbacks *callbacks, void *owner);
void replication_stream_open(struct replication_stream *stream, const char *conninfo);
/* Also releases the slot and resets the invalidator. */
void replication_stream_close(struct replication_stream *stream);

/* Lets PostgreSQL discard the WAL below `lsn`. The status updates that say so are rate-limited. */
void replication_stream_acknowledge(struct replication_stream *stream, uint64_t lsn);
/* Makes the WAL sender report how far it has read. */
void replication_stream_request_keepalive(struct replication_stream *stream);
/* Whether such a request has had no reply for a minute. */
bool replication_stream_is_unresponsive(const struct replication_stream *stream);
