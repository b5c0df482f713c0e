#include "stats/latency_histogram.h"

#include "base/clock.h"

const int64_t latency_bucket_bounds[LATENCY_BUCKET_COUNT - 1] = {
    250,   500,    1000,   2500,   5000,       10000,       25000,
    50000, 100000, 250000, SECOND, 5 * SECOND, 30 * SECOND,
};

void latency_histogram_record(struct latency_histogram *histogram, int64_t duration)
{
    size_t bucket = 0;
    while (bucket < LATENCY_BUCKET_COUNT - 1 && duration > latency_bucket_bounds[bucket])
        bucket++;
    histogram->counts[bucket]++;
    histogram->total_duration += duration;
}
