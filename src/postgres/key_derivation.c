#include "postgres/key_derivation.h"

#include "base/memory.h"
#include "postgres/authentication.h"

#include <stdatomic.h>

struct key_derivation {
    char *password;
    struct scram_salt salt;
    struct scram_keys keys;
    atomic_bool is_cancelled;
    key_derivation_callback *on_done;
    void *owner;
};

static void derive_keys(void *argument)
{
    struct key_derivation *derivation = argument;
    if (!derivation->is_cancelled)
        scram_derive_keys(derivation->password, &derivation->salt, &derivation->keys);
}

static void finish_derivation(void *argument)
{
    struct key_derivation *derivation = argument;
    if (!derivation->is_cancelled)
        derivation->on_done(derivation->owner, &derivation->keys);
    secret_free(derivation->password);
    explicit_bzero(&derivation->keys, sizeof derivation->keys);
    free(derivation);
}

struct key_derivation *key_derivation_start(struct event_loop *loop, const char *password,
                                            const struct scram_salt *salt,
                                            key_derivation_callback *on_done, void *owner)
{
    struct key_derivation *derivation = memory_new(sizeof *derivation);
    *derivation = (struct key_derivation){.password = memory_copy_string(password),
                                          .salt = *salt,
                                          .on_done = on_done,
                                          .owner = owner};
    event_loop_offload(loop, derive_keys, finish_derivation, derivation);
    return derivation;
}

void key_derivation_cancel(struct key_derivation *derivation)
{
    if (derivation)
        derivation->is_cancelled = true;
}
