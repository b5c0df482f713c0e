#include "stats/counters.h"

#include "base/map.h"
#include "base/memory.h"

#include <pthread.h>
#include <stdatomic.h>

constexpr int SHARD_COUNT = 16;   /* further threads share shards */
constexpr size_t SHARD_SIZE = 64; /* in counters; includes padding against false sharing */

static_assert((int)PREFIX_COUNTER_COUNT + RELAY_REASON_COUNT + 8 <= SHARD_SIZE,
              "a shard must hold every counter");

struct prefix_counters {
    _Atomic uint64_t shards[SHARD_COUNT][SHARD_SIZE];
    char *name;
};

static struct prefix_counters unattributed_counters;

static void increment_counter(struct prefix_counters *counters, unsigned index)
{
    static atomic_uint thread_count;
    static thread_local unsigned thread_number;
    if (thread_number == 0)
        thread_number = ++thread_count;
    atomic_fetch_add_explicit(&counters->shards[thread_number % SHARD_COUNT][index], 1,
                              memory_order_relaxed);
}

static uint64_t sum_shards(const struct prefix_counters *counters, unsigned index)
{
    uint64_t total = 0;
    for (size_t shard = 0; shard < SHARD_COUNT; shard++)
        total += counters->shards[shard][index];
    return total;
}

struct prefix_counters *counters_intern_prefix(const char *name)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static struct map counters_by_name;
    pthread_mutex_lock(&lock);
    struct prefix_counters *counters = map_get(&counters_by_name, bytes_from_string(name));
    if (!counters) {
        counters = memory_new(sizeof *counters);
        counters->name = memory_copy_string(name);
        map_put(&counters_by_name, bytes_from_string(counters->name), counters);
    }
    pthread_mutex_unlock(&lock);
    return counters;
}

void counters_add(struct prefix_counters *counters, enum prefix_counter counter)
{
    increment_counter(counters, counter);
}

uint64_t counters_read(const struct prefix_counters *counters, enum prefix_counter counter)
{
    return sum_shards(counters, counter);
}

void counters_add_relayed(struct prefix_counters *counters, enum relay_reason reason)
{
    increment_counter(counters ? counters : &unattributed_counters,
                      PREFIX_COUNTER_COUNT + (unsigned)reason);
}

uint64_t counters_read_relayed(const struct prefix_counters *counters, enum relay_reason reason)
{
    return sum_shards(counters ? counters : &unattributed_counters,
                      PREFIX_COUNTER_COUNT + (unsigned)reason);
}
