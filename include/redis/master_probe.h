/*
 * Tests whether a server's host name now resolves to a writable master, as it does after a
 * DNS-based failover. The probe has its own connection, so the one in use keeps serving reads from
 * the demoted server.
 */
#pragma once

#include "redis/node.h"

struct redis_master_probe;

/* `endpoint` must outlive the probe. `found` is called when a new connection accepts a write. */
struct redis_master_probe *redis_master_probe_new(const struct redis_options *options,
                                                  const struct redis_endpoint *endpoint,
                                                  void (*found)(void *owner), void *owner);
/* Starts a probe, unless one is running or the backoff delay has not passed. */
void redis_master_probe_start(struct redis_master_probe *probe);
