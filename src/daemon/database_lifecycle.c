#include "daemon/database_lifecycle.h"

#include "base/epoch.h"
#include "invalidation/credential_poller.h"
#include "invalidation/invalidation_thread.h"
#include "peer/peer_bus.h"
#include "warmup/hot_refresher.h"
#include "warmup/warmup.h"

static void on_read_served(void *context, const struct owned_request *owned)
{
    warmup_record_read(((struct database *)context)->warmup, owned);
}

static void on_hot_read(void *context, const struct owned_request *owned, struct entry *entry)
{
    hot_refresher_track(((struct database *)context)->hot_refresher, owned, entry);
}

static void on_entry_stored(void *context, struct entry *entry)
{
    hot_refresher_record_entry(((struct database *)context)->hot_refresher, entry);
}

static void on_shard_tick(void *context, const struct database_state *state)
{
    struct database *database = context;
    hot_refresher_on_tick(database->hot_refresher, state);
    peer_bus_on_tick(database->peer_bus, state);
    warmup_on_tick(database->warmup, state, peer_bus_has_joined(database->peer_bus));
}

struct database *database_lifecycle_create(struct config *config)
{
    struct database *database = database_new(config, invalidation_thread_create());
    database->hot_refresher = hot_refresher_new(database);
    database->warmup = warmup_new(database);
    database->peer_bus = peer_bus_new(database);
    return database;
}

void database_lifecycle_start(struct database *database, struct config *config)
{
    invalidation_thread_start(database->invalidation, config, database->credentials);
    cache_shard_start(
        database->shard,
        (struct fetch_observer){database, on_read_served, on_hot_read, on_entry_stored},
        on_shard_tick);
}

void database_lifecycle_stop(struct database *database)
{
    cache_shard_stop(database->shard);
    warmup_stop(database->warmup);
    invalidation_thread_stop(database->invalidation);
}

bool database_lifecycle_has_started(const struct database *database)
{
    epoch_enter();
    const struct database_state *state = database_get_state(database);
    bool is_settled = state && database_state_is_initialized(state);
    epoch_leave();
    return is_settled && credential_poller_has_started(database->invalidation->credential_poller) &&
           peer_bus_has_joined(database->peer_bus) && warmup_has_finished_startup(database->warmup);
}
