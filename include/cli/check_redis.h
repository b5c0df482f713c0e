/* The part of seawall check that tests Redis, with the client that a node uses. */
#pragma once

#include "cli/report.h"
#include "config/config.h"

/* Writes one key, with a TTL of 1 ms. */
void check_redis(struct report *report, const struct config *config);
