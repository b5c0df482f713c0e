/*
 * The state machine that keeps row changes flowing from PostgreSQL. It opens the slot monitor and
 * the WAL barrier, then the replication stream. If one fails, it closes all three and retries.
 */
#pragma once

#include "catalog/catalog.h"
#include "invalidation/invalidation.h"
#include "invalidation/slot_monitor.h"
#include "invalidation/visible_lsn.h"

struct change_stream;

struct change_stream *change_stream_new(struct invalidation *invalidation,
                                        struct visible_lsn_tracker *tracker);
/* Takes ownership of `catalog` and publishes it. Starts, restarts or stops the stream to match. */
void change_stream_install_catalog(struct change_stream *stream, struct catalog *catalog);
/* Whether a connection has reached another server than the catalog's, since it was installed. */
bool change_stream_has_server_mismatch(const struct change_stream *stream);
/* From any thread. */
struct slot_status change_stream_get_slot_status(const struct change_stream *stream);
