/*
 * Runs the epochs of the catalog barrier. The replication stream carries neither DDL nor privilege
 * changes, so each epoch polls for them, in up to three steps of increasing cost:
 *
 * 1. If the snapshot text is unchanged, no transaction has ended and the server's configuration has
 *    not been reloaded.
 * 2. Otherwise, if the fingerprint of the relevant catalog rows is unchanged, so is the catalog.
 * 3. Otherwise the catalog query reads the tables whose rows changed, and the new catalog is
 *    published before the epoch finishes.
 *
 * Each query is sent after the epoch began, so it sees all DDL that had committed by then.
 */
#pragma once

#include "config/config.h"
#include "invalidation/change_stream.h"
#include "invalidation/invalidation.h"

struct catalog_poller;

/* Registers itself as the runner of BARRIER_CATALOG. New catalogs are installed in `stream`. */
struct catalog_poller *catalog_poller_new(struct invalidation *invalidation,
                                          struct change_stream *stream);
/* Each takes ownership of a reference to `config`. */
void catalog_poller_start(struct catalog_poller *poller, struct config *config);
void catalog_poller_reconfigure(struct catalog_poller *poller, struct config *config);
/* From any thread. */
bool catalog_poller_is_connected(const struct catalog_poller *poller);
