/* A histogram of durations with fixed buckets. Any thread may read it. */
#pragma once

#include <stddef.h>
#include <stdint.h>

static constexpr size_t LATENCY_BUCKET_COUNT = 14;

/* The inclusive upper bound of each bucket but the last, which has none. */
extern const int64_t latency_bucket_bounds[LATENCY_BUCKET_COUNT - 1];

struct latency_histogram {
    _Atomic uint64_t counts[LATENCY_BUCKET_COUNT];
    _Atomic int64_t total_duration;
};

void latency_histogram_record(struct latency_histogram *histogram, int64_t duration);
