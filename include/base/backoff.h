/* Exponential backoff. Set min_delay and max_delay, in microseconds, and leave `delay` 0. */
#pragma once

#include <stdint.h>

struct backoff {
    int64_t min_delay;
    int64_t max_delay;
    int64_t delay; /* the last result of backoff_next; 0 before the first, and after a reset */
};

/* Returns min_delay on the first call, then twice the previous result, up to max_delay. */
int64_t backoff_next(struct backoff *backoff);
/* Makes the next backoff_next return min_delay. */
void backoff_reset(struct backoff *backoff);
