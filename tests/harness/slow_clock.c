/* An LD_PRELOAD library that divides CLOCK_BOOTTIME by SLOWDOWN. Seawall measures durations with
 * that clock. libevent's timers and wall-clock times use other clocks, which keep their rate. */
#include <stdint.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

/* Equals SLOWDOWN in slow_clock.py. */
static constexpr int64_t SLOWDOWN = 25;
static constexpr int64_t NANOSECONDS_PER_SECOND = 1'000'000'000;
/* Keeps a zero timestamp in the distant past on a machine that has just booted. */
static constexpr int64_t MIN_UPTIME_SECONDS = 3600;

/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name) */
int clock_gettime(clockid_t clock, struct timespec *time)
{
    long result = syscall(SYS_clock_gettime, clock, time);
    if (result == 0 && clock == CLOCK_BOOTTIME) {
        int64_t nanoseconds = (time->tv_sec * NANOSECONDS_PER_SECOND + time->tv_nsec) / SLOWDOWN;
        time->tv_sec = MIN_UPTIME_SECONDS + nanoseconds / NANOSECONDS_PER_SECOND;
        time->tv_nsec = nanoseconds % NANOSECONDS_PER_SECOND;
    }
    return (int)result;
}
