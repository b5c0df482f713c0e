#include "postgres/server_clock.h"

#include <sys/param.h>

/* The offset is only clamped to the sample's bounds, so it stays 0 between synchronized clocks. */
void server_clock_record_sample(struct server_clock *clock, int64_t server_time, int64_t sent_at,
                                int64_t received_at)
{
    int64_t offset = clock->offset;
    clock->offset = MAX(server_time - received_at, MIN(offset, server_time - sent_at));
}
