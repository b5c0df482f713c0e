/*
 * Refuses a prefix's loads after too many slow or failed ones. After each breaker_pause it admits
 * one load as a probe, and closes if that succeeds. On the loader thread; any may read `state`.
 */
#pragma once

#include "config/config.h"

enum breaker_state {
    BREAKER_CLOSED,
    BREAKER_OPEN,
    BREAKER_PROBING,
};

/* A zeroed struct is a closed breaker. */
struct circuit_breaker {
    _Atomic enum breaker_state state;
    int64_t open_until;
    int64_t period_started_at;
    unsigned failure_count; /* in the current period */
};

enum breaker_decision {
    BREAKER_ADMIT,
    BREAKER_ADMIT_AS_PROBE,
    BREAKER_REFUSE,
};

enum breaker_decision circuit_breaker_request_load(struct circuit_breaker *breaker,
                                                   const struct prefix *prefix);
/* Whether circuit_breaker_request_load would refuse. It changes nothing. */
bool circuit_breaker_is_refusing(const struct circuit_breaker *breaker);
void circuit_breaker_record_failure(struct circuit_breaker *breaker, const struct prefix *prefix,
                                    bool is_probe);
void circuit_breaker_record_probe_success(struct circuit_breaker *breaker,
                                          const struct prefix *prefix);
