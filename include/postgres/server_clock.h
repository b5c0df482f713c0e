/* An estimate of PostgreSQL's clock, which is the only clock that all nodes share and trust. */
#pragma once

#include <stdint.h>

/* One thread records samples. Any thread may read `offset`. */
struct server_clock {
    _Atomic int64_t offset; /* the server's clock minus this machine's wall clock */
};

/* The server read `server_time` between `sent_at` and `received_at` by this machine's clock. */
void server_clock_record_sample(struct server_clock *clock, int64_t server_time, int64_t sent_at,
                                int64_t received_at);
