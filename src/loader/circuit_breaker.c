#include "loader/circuit_breaker.h"

#include "base/clock.h"
#include "base/log.h"

static void set_state(struct circuit_breaker *breaker, enum breaker_state state,
                      const struct prefix *prefix)
{
    if (state == BREAKER_OPEN && breaker->state == BREAKER_CLOSED)
        log_warning("prefix %s: the breaker opened, after failed or slow loads", prefix->name);
    else if (state == BREAKER_CLOSED)
        log_info("prefix %s: the breaker closed", prefix->name);
    breaker->state = state;
    breaker->open_until = clock_now() + prefix->breaker_pause;
    breaker->failure_count = 0;
}

bool circuit_breaker_is_refusing(const struct circuit_breaker *breaker)
{
    return breaker->state != BREAKER_CLOSED && clock_now() < breaker->open_until;
}

enum breaker_decision circuit_breaker_request_load(struct circuit_breaker *breaker,
                                                   const struct prefix *prefix)
{
    /* A reload may have removed the `breaker` option. */
    if (breaker->state != BREAKER_CLOSED && prefix->breaker.count == 0)
        set_state(breaker, BREAKER_CLOSED, prefix);
    if (breaker->state == BREAKER_CLOSED)
        return BREAKER_ADMIT;
    if (circuit_breaker_is_refusing(breaker))
        return BREAKER_REFUSE;
    set_state(breaker, BREAKER_PROBING, prefix);
    return BREAKER_ADMIT_AS_PROBE;
}

void circuit_breaker_record_failure(struct circuit_breaker *breaker, const struct prefix *prefix,
                                    bool is_probe)
{
    if (prefix->breaker.count == 0)
        return;
    if (clock_now() - breaker->period_started_at > prefix->breaker.period) {
        breaker->period_started_at = clock_now();
        breaker->failure_count = 0;
    }
    if (is_probe ||
        (breaker->state == BREAKER_CLOSED && ++breaker->failure_count >= prefix->breaker.count))
        set_state(breaker, BREAKER_OPEN, prefix);
}

void circuit_breaker_record_probe_success(struct circuit_breaker *breaker,
                                          const struct prefix *prefix)
{
    set_state(breaker, BREAKER_CLOSED, prefix);
}
