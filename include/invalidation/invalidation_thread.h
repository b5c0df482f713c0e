/* The thread that runs one database's change stream, catalog poller and Bloom filter builder. */
#pragma once

#include "base/buffer.h"
#include "config/config.h"
#include "invalidation/invalidation.h"
#include "invalidation/slot_monitor.h"
#include "invalidation/state_snapshot.h"
#include "postgres/credential_store.h"

/* Opens no connection and starts no thread. */
struct invalidation *invalidation_thread_create();
void invalidation_thread_start(struct invalidation *invalidation, struct config *config,
                               struct credential_store *credentials);
/* Waits for the thread to end. */
void invalidation_thread_stop(struct invalidation *invalidation);

/* From any thread, after invalidation_thread_start. */

/* `config` takes effect with the next catalog, which is read immediately. */
void invalidation_thread_reconfigure(struct invalidation *invalidation, struct config *config);
/* Whether the catalog poller is connected to PostgreSQL. */
bool invalidation_thread_is_connected(const struct invalidation *invalidation);
struct slot_status invalidation_thread_get_slot_status(const struct invalidation *invalidation);

/* On invalidation->loop, once a catalog has been read. See state_snapshot.h. */

void invalidation_thread_write_snapshot(const struct invalidation *invalidation,
                                        struct buffer *out);
enum snapshot_usefulness invalidation_thread_merge_snapshot(struct invalidation *invalidation,
                                                            struct bytes snapshot);
