/*
 * The temporary replication slot, and the commands that create it on a replication connection.
 * PostgreSQL drops the slot when that connection's WAL sender exits.
 */
#pragma once

#include <libpq-fe.h>
#include <stdint.h>

struct slot {
    char name[32];          /* empty while there is no slot */
    int64_t timeout_at;     /* the earliest time at which lock_timeout can end the creation, or 0 */
    unsigned timeout_count; /* consecutive creations that timed out; each doubles lock_timeout */
};

/* The SQL that must run immediately before the create command. The caller frees it. */
[[nodiscard]] char *slot_format_timeouts_sql(const struct slot *slot);
/* Names the slot and returns its create command, which the caller frees. `timeouts` is the result
 * of slot_format_timeouts_sql. */
[[nodiscard]] char *slot_begin_creation(struct slot *slot, const PGresult *timeouts);
void slot_end_creation(struct slot *slot);
/* Whether an unfinished creation has lasted for its lock_timeout. */
bool slot_has_timed_out(const struct slot *slot);
/* Records that the replication connection was closed. */
void slot_release(struct slot *slot);
