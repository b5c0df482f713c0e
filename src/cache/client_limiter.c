#include "cache/client_limiter.h"

#include "base/clock.h"
#include "base/hash.h"
#include "base/log.h"
#include "base/memory.h"

#include <pthread.h>
#include <stdio.h>

static constexpr size_t MISS_SLOT_COUNT = 1 << 14;
static constexpr size_t BAN_SLOT_COUNT = 1 << 12;
static constexpr size_t PROBE_COUNT = 8;

/* The misses of one address on one prefix. */
struct miss_counter {
    uint64_t hash;
    int64_t period_ends_at;
    unsigned miss_count;
    unsigned violation_count; /* consecutive periods over the limit */
};

struct ban {
    _Atomic uint64_t hash;
    _Atomic int64_t ends_at;
    char address[48];
};

struct client_limiter {
    _Atomic int64_t last_ban_ends_at;
    struct ban bans[BAN_SLOT_COUNT];
    pthread_mutex_t lock; /* for all writes */
    struct miss_counter counters[MISS_SLOT_COUNT];
};

struct client_limiter *client_limiter_new()
{
    struct client_limiter *limiter = memory_new(sizeof *limiter);
    pthread_mutex_init(&limiter->lock, nullptr);
    return limiter;
}

/* If every probed slot is taken, the counter whose period ends first is replaced. */
static struct miss_counter *find_counter(struct client_limiter *limiter, uint64_t hash)
{
    struct miss_counter *oldest = nullptr;
    for (size_t i = 0; i < PROBE_COUNT; i++) {
        struct miss_counter *counter = &limiter->counters[(hash + i) % MISS_SLOT_COUNT];
        if (counter->hash == hash)
            return counter;
        if (!oldest || counter->period_ends_at < oldest->period_ends_at)
            oldest = counter;
    }
    *oldest = (struct miss_counter){.hash = hash};
    return oldest;
}

bool client_limiter_record_miss(struct client_limiter *limiter, const char *address,
                                const struct prefix *prefix)
{
    struct rate limit = prefix->client_misses;
    uint64_t hash =
        hash_stable(bytes_from_string(prefix->name), hash_seeded(bytes_from_string(address)));
    int64_t now = clock_now();
    pthread_mutex_lock(&limiter->lock);
    struct miss_counter *counter = find_counter(limiter, hash);
    if (now >= counter->period_ends_at) {
        if (counter->miss_count <= limit.count || now >= counter->period_ends_at + limit.period)
            counter->violation_count = 0;
        counter->period_ends_at = now + limit.period;
        counter->miss_count = 0;
    }
    bool is_allowed = ++counter->miss_count <= limit.count;
    bool needs_ban = counter->miss_count == limit.count + 1 &&
                     ++counter->violation_count >= prefix->ban_after && prefix->ban > 0;
    if (needs_ban)
        counter->violation_count = 0;
    pthread_mutex_unlock(&limiter->lock);
    if (needs_ban && client_limiter_ban(limiter, address, prefix->ban))
        log_warning("%s is banned for %.0f s: it kept exceeding client_misses of prefix %s",
                    address, (double)prefix->ban / SECOND, prefix->name);
    return is_allowed;
}

bool client_limiter_is_banned(const struct client_limiter *limiter, const char *address)
{
    if (limiter->last_ban_ends_at == 0 || limiter->last_ban_ends_at <= clock_now())
        return false;
    uint64_t hash = hash_seeded(bytes_from_string(address));
    for (size_t i = 0; i < PROBE_COUNT; i++) {
        const struct ban *ban = &limiter->bans[(hash + i) % BAN_SLOT_COUNT];
        if (ban->hash == hash)
            return ban->ends_at > clock_now();
    }
    return false;
}

bool client_limiter_ban(struct client_limiter *limiter, const char *address, int64_t duration)
{
    uint64_t hash = hash_seeded(bytes_from_string(address));
    int64_t now = clock_now();
    struct ban *chosen = nullptr;
    pthread_mutex_lock(&limiter->lock);
    for (size_t i = 0; i < PROBE_COUNT; i++) {
        struct ban *ban = &limiter->bans[(hash + i) % BAN_SLOT_COUNT];
        if (ban->hash == hash || (!chosen && ban->ends_at <= now))
            chosen = ban;
    }
    if (chosen) {
        snprintf(chosen->address, sizeof chosen->address, "%s", address);
        chosen->hash = hash;
        chosen->ends_at = now + duration;
        if (now + duration > limiter->last_ban_ends_at)
            limiter->last_ban_ends_at = now + duration;
    }
    pthread_mutex_unlock(&limiter->lock);
    return chosen || duration == 0;
}

void client_limiter_for_each_ban(struct client_limiter *limiter, ban_visitor *visit, void *context)
{
    int64_t now = clock_now();
    pthread_mutex_lock(&limiter->lock);
    for (const struct ban *ban = limiter->bans; ban < limiter->bans + BAN_SLOT_COUNT; ban++)
        if (ban->ends_at > now)
            visit(context, ban->address, ban->ends_at - now);
    pthread_mutex_unlock(&limiter->lock);
}
