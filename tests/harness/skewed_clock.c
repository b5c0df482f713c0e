/* An LD_PRELOAD library that advances the wall clock by SKEW_SECONDS. */
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

static constexpr time_t SKEW_SECONDS = 86400;

/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name) */
int clock_gettime(clockid_t clock, struct timespec *time)
{
    long result = syscall(SYS_clock_gettime, clock, time);
    if (result == 0 && (clock == CLOCK_REALTIME || clock == CLOCK_REALTIME_COARSE))
        time->tv_sec += SKEW_SECONDS;
    return (int)result;
}
