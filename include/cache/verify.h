/* The `verify` option: a hit is also loaded in the background, and the two replies are compared. */
#pragma once

#include "cache/database.h"

/* From any thread. Does nothing while many verifications are in progress. */
void verify_hit(struct database *database, struct prefix_runtime *runtime,
                const struct request *request, const struct entry *served, bool is_from_filter);
