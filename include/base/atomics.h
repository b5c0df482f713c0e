#pragma once

#include <stdatomic.h>
#include <stdint.h>

/* Atomically sets *target to the maximum of *target and `value`. */
static inline void atomic_store_max(_Atomic int64_t *target, int64_t value)
{
    int64_t current = *target;
    while (current < value && !atomic_compare_exchange_weak(target, &current, value))
        continue;
}
