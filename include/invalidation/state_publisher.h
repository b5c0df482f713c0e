/*
 * Replaces the database state when the catalog changes or the replication stream starts or stops.
 * The old state is freed once no reader can hold it. Only the invalidation thread calls these.
 */
#pragma once

#include "catalog/catalog.h"
#include "invalidation/database_state.h"

struct state_publisher {
    _Atomic(struct database_state *) current; /* nullptr until a catalog has been read */
};

/* Takes ownership of `catalog`. What it has not changed keeps its invalidation state and its Bloom
 * filter. The rest is tracked from delivered_lsn, or after old transactions have ended. */
void state_publisher_set_catalog(struct state_publisher *publisher, struct catalog *catalog,
                                 uint64_t delivered_lsn);
/* Publishes a state with an empty invalidation table, and returns that table. */
struct invalidation_table *state_publisher_start_stream(struct state_publisher *publisher);
/* Publishes a state that tracks no table. */
void state_publisher_stop_stream(struct state_publisher *publisher, bool has_failed);
