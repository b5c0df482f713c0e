/*
 * Chooses how many loads of one statement share a connection, a transaction and a round trip. The
 * loads of a batch wait for each other, so the size grows only while the statement's batches finish
 * in under 4 ms, shrinks when they are slower, and returns to 1 after an error.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

static constexpr size_t MAX_BATCH_SIZE = 16;

/* A zeroed struct is ready for use. Statements share slots; the last one recorded has the slot. */
struct batch_sizer {
    struct batch_score {
        uint64_t statement_hash;
        int64_t score;
    } slots[256];
};

size_t batch_sizer_get_size(const struct batch_sizer *sizer, uint64_t statement_hash);
void batch_sizer_record(struct batch_sizer *sizer, uint64_t statement_hash, int64_t duration,
                        bool has_failed);
