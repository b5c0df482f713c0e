/* Polls a set of Sentinels for the address of their master. */
#pragma once

#include "redis/node.h"

struct redis_sentinels;

/* Called for every reply, even if `master` has not changed. */
typedef void redis_master_callback(void *owner, const struct redis_endpoint *master);

/* `options` are the master's. The Sentinels use them with their own credentials. */
struct redis_sentinels *redis_sentinels_new(const struct redis_options *options,
                                            const struct redis_url *url,
                                            redis_master_callback *found, void *owner);
/* The reported master is unusable: queries the next Sentinel after a short delay. */
void redis_sentinels_report_failure(struct redis_sentinels *sentinels);
/* The reported master is usable: keeps the current Sentinel, since the next may be out of date. */
void redis_sentinels_report_success(struct redis_sentinels *sentinels);
