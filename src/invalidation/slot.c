#include "invalidation/slot.h"

#include "base/clock.h"
#include "base/hash.h"
#include "base/memory.h"

#include <inttypes.h>
#include <stdio.h>
#include <sys/param.h>

constexpr int MAX_SENDER_TIMEOUT_MS = 60'000;
constexpr unsigned MAX_TIMEOUT_DOUBLINGS = 10;

/*
 * These timeouts make the server release the slot of a node that is stalled or unreachable:
 * lock_timeout during the creation, idle_session_timeout after it, and wal_sender_timeout while
 * streaming. lock_timeout grows so that overlapping transactions of any usual length let a
 * creation finish.
 *
 * The statement also starts the timer of client_connection_check_interval. A replication command
 * does not start that timer, but keeps a running one repeating. Without it, a creation that waits
 * for a transaction would not detect that this process has exited.
 */
char *slot_format_timeouts_sql(const struct slot *slot)
{
    return memory_format("SELECT lock_ms, set_config('lock_timeout', lock_ms::text, false),"
                         " set_config('idle_session_timeout', sender_ms::text, false),"
                         " set_config('wal_sender_timeout', sender_ms::text, false)"
                         " FROM pg_settings, least(nullif(setting::int, 0), %d) AS sender_ms,"
                         " int4shl(sender_ms, %u) AS lock_ms WHERE name = 'wal_sender_timeout'",
                         MAX_SENDER_TIMEOUT_MS, MIN(slot->timeout_count, MAX_TIMEOUT_DOUBLINGS));
}

char *slot_begin_creation(struct slot *slot, const PGresult *timeouts)
{
    slot->timeout_at = clock_now() + strtoll(PQgetvalue(timeouts, 0, 0), nullptr, 10) * MILLISECOND;
    snprintf(slot->name, sizeof slot->name, "seawall_%016" PRIx64, random_below(UINT64_MAX));
    return memory_format("CREATE_REPLICATION_SLOT %s TEMPORARY LOGICAL pgoutput NOEXPORT_SNAPSHOT",
                         slot->name);
}

void slot_end_creation(struct slot *slot)
{
    slot->timeout_at = 0;
    slot->timeout_count = 0;
}

bool slot_has_timed_out(const struct slot *slot)
{
    return slot->timeout_at != 0 && clock_now() >= slot->timeout_at;
}

void slot_release(struct slot *slot)
{
    *slot = (struct slot){.timeout_count = slot->timeout_count + slot_has_timed_out(slot)};
}
