#include "invalidation/retry_policy.h"

#include "base/clock.h"
#include "base/log.h"
#include "base/memory.h"

#include <string.h>

void retry_policy_init(struct retry_policy *policy)
{
    *policy =
        (struct retry_policy){.backoff = {.min_delay = 100 * MILLISECOND, .max_delay = 5 * SECOND}};
}

int64_t retry_policy_record_failure(struct retry_policy *policy, const char *summary,
                                    const char *reason)
{
    char *error = memory_format("%s: %s", summary, reason);
    if (!policy->last_error || strcmp(policy->last_error, error) != 0)
        log_warning("%s", error);
    free(policy->last_error);
    policy->last_error = error;
    return backoff_next(&policy->backoff);
}

void retry_policy_reset(struct retry_policy *policy)
{
    free(policy->last_error);
    policy->last_error = nullptr;
    backoff_reset(&policy->backoff);
}
