#include "storage/expiry.h"

#include "base/clock.h"
#include "base/hash.h"

#include <sys/param.h>

/* The TTL starts when a load ends. This is the longest load that the upper bound allows for. */
static constexpr int64_t MAX_LOAD_DURATION = 60 * SECOND;

static int64_t get_ttl(const struct prefix *prefix, const struct entry *entry)
{
    return entry->row_count > 0 ? prefix->ttl : prefix->null_ttl;
}

static int64_t get_max_jitter(const struct prefix *prefix, const struct entry *entry)
{
    const struct jitter *jitter = entry->row_count > 0 ? &prefix->jitter : &prefix->null_jitter;
    int64_t ttl = get_ttl(prefix, entry);
    return ttl == DURATION_NEVER ? 0 : jitter->duration + (int64_t)(jitter->ratio * (double)ttl);
}

int64_t expiry_compute(const struct prefix *prefix, const struct entry *entry)
{
    return clock_wall() + get_ttl(prefix, entry) +
           (int64_t)random_below(get_max_jitter(prefix, entry));
}

int64_t expiry_get_upper_bound(const struct prefix *prefix, const struct entry *entry)
{
    int64_t max_ttl = get_ttl(prefix, entry) + get_max_jitter(prefix, entry);
    return entry->validity.load_started_at + max_ttl + MIN(max_ttl, MAX_LOAD_DURATION);
}
