/* A token bucket, held as the time at which the next token is available. Zeroed, it is full. */
#pragma once

#include "base/clock.h"
#include "config/config.h"

struct rate_limiter {
    int64_t next_token_at;
};

/* Whether a token is available, with `reserve` worth of time left over for other consumers. */
static inline bool rate_limiter_has_token(const struct rate_limiter *limiter, int64_t reserve)
{
    return limiter->next_token_at + reserve <= clock_now();
}

/* Takes one token. The bucket holds the tokens of at most `burst_duration`. */
static inline void rate_limiter_consume(struct rate_limiter *limiter, struct rate rate,
                                        int64_t burst_duration)
{
    int64_t earliest = clock_now() - burst_duration;
    if (limiter->next_token_at < earliest)
        limiter->next_token_at = earliest;
    limiter->next_token_at += rate.period / rate.count;
}
