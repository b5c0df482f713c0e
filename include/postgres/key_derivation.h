/* Runs scram_derive_keys on another thread. */
#pragma once

#include "base/event_loop.h"
#include "postgres/scram_keys.h"

struct key_derivation;

/* `keys` is wiped after the call. */
typedef void key_derivation_callback(void *owner, const struct scram_keys *keys);

/* Copies its arguments. `on_done` runs in a later iteration of `loop`, and the returned object is
 * freed after it. */
struct key_derivation *key_derivation_start(struct event_loop *loop, const char *password,
                                            const struct scram_salt *salt,
                                            key_derivation_callback *on_done, void *owner);
/* Prevents `on_done` from running. Accepts nullptr. */
void key_derivation_cancel(struct key_derivation *derivation);
