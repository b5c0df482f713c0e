/* Creates the parts of a database, connects their callbacks, and starts and stops its threads. */
#pragma once

#include "cache/database.h"

/* Starts no thread. */
struct database *database_lifecycle_create(struct config *config);
void database_lifecycle_start(struct database *database, struct config *config);
void database_lifecycle_stop(struct database *database);
/* Whether the change stream, the Bloom filters, the exchange with peers and the warm-up have each
 * finished starting, or failed. */
bool database_lifecycle_has_started(const struct database *database);
