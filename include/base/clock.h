/* Every time and duration in Seawall is an int64_t of microseconds. */
#pragma once

#include <stdint.h>
#include <time.h>

constexpr int64_t MILLISECOND = 1000;
constexpr int64_t SECOND = 1000 * MILLISECOND;

static inline int64_t clock_read(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec * SECOND + now.tv_nsec / 1000;
}

/* Monotonic time, for deadlines. It keeps counting while the machine is suspended. */
static inline int64_t clock_now(void)
{
    return clock_read(CLOCK_BOOTTIME);
}

/* Unix time, for expiry times that other nodes read. Its resolution is a few milliseconds. */
static inline int64_t clock_wall(void)
{
    return clock_read(CLOCK_REALTIME_COARSE);
}
