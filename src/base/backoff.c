#include "base/backoff.h"

#include <sys/param.h>

int64_t backoff_next(struct backoff *backoff)
{
    backoff->delay = MIN(MAX(backoff->delay * 2, backoff->min_delay), backoff->max_delay);
    return backoff->delay;
}

void backoff_reset(struct backoff *backoff)
{
    backoff->delay = 0;
}
