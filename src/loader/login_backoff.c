#include "loader/login_backoff.h"

#include "base/clock.h"
#include "base/log.h"
#include "base/memory.h"

static constexpr int64_t MIN_RETRY_DELAY = 250 * MILLISECOND;
static constexpr int64_t MAX_RETRY_DELAY = 10 * SECOND;

struct refused_role {
    char *name;
    uint64_t credential_generation;
    struct backoff backoff;
    int64_t retry_at;
};

void login_backoff_record_refusal(struct login_backoff *backoff, const char *role,
                                  const char *reason)
{
    if (login_backoff_is_active(backoff, role))
        return;
    struct refused_role *refused = map_get(&backoff->roles, bytes_from_string(role));
    if (!refused) {
        log_warning("cannot log in as role %s for loads, so its misses are relayed: %s", role,
                    reason);
        refused = memory_new(sizeof *refused);
        refused->name = memory_copy_string(role);
        refused->backoff =
            (struct backoff){.min_delay = MIN_RETRY_DELAY, .max_delay = MAX_RETRY_DELAY};
        map_put(&backoff->roles, bytes_from_string(refused->name), refused);
    }
    refused->credential_generation = credential_store_get_generation(backoff->credentials, role);
    refused->retry_at = clock_now() + backoff_next(&refused->backoff);
}

void login_backoff_record_success(struct login_backoff *backoff, const char *role)
{
    struct refused_role *refused = map_remove(&backoff->roles, bytes_from_string(role));
    if (refused)
        free(refused->name);
    free(refused);
}

bool login_backoff_is_active(const struct login_backoff *backoff, const char *role)
{
    const struct refused_role *refused = map_get(&backoff->roles, bytes_from_string(role));
    return refused && clock_now() < refused->retry_at &&
           refused->credential_generation ==
               credential_store_get_generation(backoff->credentials, role);
}
