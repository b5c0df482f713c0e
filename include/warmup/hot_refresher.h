/* Refresh-ahead: reloads hot entries shortly before they expire, and soon after their rows change.
 * On the loader thread. */
#pragma once

#include "cache/database.h"

/* `hot_until` is by the wall clock. */
typedef void hot_entry_visitor(void *context, const struct owned_request *owned, int64_t hot_until);

struct hot_refresher *hot_refresher_new(struct database *database);
/* Starts or extends the request's hot TTL. `entry` is the local tier's, or nullptr. */
void hot_refresher_track(struct hot_refresher *refresher, const struct owned_request *owned,
                         struct entry *entry);
/* Reschedules the refresh of the entry's cache key, if that is tracked. */
void hot_refresher_record_entry(struct hot_refresher *refresher, struct entry *entry);
void hot_refresher_on_tick(struct hot_refresher *refresher, const struct database_state *state);
void hot_refresher_for_each(const struct hot_refresher *refresher, hot_entry_visitor *visit,
                            void *context);
