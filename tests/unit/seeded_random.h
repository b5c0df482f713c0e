/* A seeded generator (splitmix64), so that a failed property test can be repeated. */
#pragma once

#include "base/memory.h"

#include <stdint.h>

#define RANDOM_ELEMENT(state, array) ((array)[get_random_below((state), COUNT_OF(array))])

static inline size_t get_random_below(uint64_t *state, size_t bound)
{
    uint64_t value = *state += 0x9e3779b97f4a7c15;
    value = (value ^ value >> 30) * 0xbf58476d1ce4e5b9;
    value = (value ^ value >> 27) * 0x94d049bb133111eb;
    return (value ^ value >> 31) % bound;
}
