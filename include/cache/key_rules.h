/* The options that refuse a read by its row keys, before any tier is consulted. */
#pragma once

#include "base/map.h"
#include "config/config.h"
#include "sql/key_extraction.h"

/* Returns the name of the option that refuses one of `keys`, or nullptr. `outcome` is the result of
 * reading them. From any thread. */
const char *key_rules_check(const struct prefix *prefix, const struct map *denied_keys,
                            const struct row_keys *keys, enum key_extraction_status outcome);
