/* Reconnection delays that double from 0.1 s to 5 s, with one warning for each distinct error. */
#pragma once

#include "base/backoff.h"

#include <stdint.h>

struct retry_policy {
    struct backoff backoff;
    char *last_error;
};

void retry_policy_init(struct retry_policy *policy);
/* Logs "summary: reason" unless it repeats the last error. Returns the delay before a retry. */
int64_t retry_policy_record_failure(struct retry_policy *policy, const char *summary,
                                    const char *reason);
void retry_policy_reset(struct retry_policy *policy);
