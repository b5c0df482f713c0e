/*
 * Keeps a credential store current: four times per max_lag it reads the passfile, and polls the
 * roles and the cache secret under Seawall's own login. It has a connection of its own, so that a
 * login never waits for the catalog to be read.
 */
#pragma once

#include "base/event_loop.h"
#include "config/config.h"
#include "invalidation/invalidation.h"
#include "postgres/credential_store.h"

struct credential_poller;
struct credential_refresh;

/* Reads the passfile, and retains `config`. Call it before the invalidation thread starts. */
struct credential_poller *credential_poller_start(struct invalidation *invalidation,
                                                  struct credential_store *store,
                                                  struct config *config);
/* On the invalidation thread. Retains `config`. */
void credential_poller_reconfigure(struct credential_poller *poller, struct config *config);
/* Whether the first poll has succeeded or failed. From any thread. */
bool credential_poller_has_started(const struct credential_poller *poller);
/* PostgreSQL's clock minus this machine's. It is known before the cache secret. From any thread. */
int64_t credential_poller_get_clock_offset(const struct credential_poller *poller);

/* Calls `on_done` on `loop`, the caller's, after a poll that begins after this call, or earlier if
 * that poll fails or is slow. The returned object is invalid from then on. */
struct credential_refresh *credential_refresh_start(struct credential_poller *poller,
                                                    struct event_loop *loop,
                                                    void (*on_done)(void *owner), void *owner);
/* Prevents `on_done` from running. Accepts nullptr. */
void credential_refresh_cancel(struct credential_refresh *refresh);
