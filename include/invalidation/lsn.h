/* Log sequence numbers: byte offsets in PostgreSQL's write-ahead log (WAL). */
#pragma once

#include <stdint.h>

/* The required LSN of data whose changes are not tracked. No entry reaches it. */
constexpr uint64_t LSN_UNKNOWN = UINT64_MAX;

static inline uint64_t lsn_max(uint64_t a, uint64_t b)
{
    return a > b ? a : b;
}

/* Parses PostgreSQL's text form, such as "16/B374D848". Returns 0 if `text` has no such form. */
uint64_t lsn_parse(const char *text);
