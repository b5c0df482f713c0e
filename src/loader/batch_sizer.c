#include "loader/batch_sizer.h"

#include "base/clock.h"
#include "base/memory.h"

#include <sys/param.h>

/* A faster batch adds 1 to the score. A slower one subtracts SCORE_PER_SLOT for each multiple. */
static constexpr int64_t SLOW_BATCH_DURATION = 4 * MILLISECOND;
/* The score that each load beyond the first requires. */
static constexpr int64_t SCORE_PER_SLOT = 8;
static constexpr int64_t MAX_SCORE = (MAX_BATCH_SIZE - 1) * SCORE_PER_SLOT;
static constexpr int64_t MIN_SCORE = -10000;

size_t batch_sizer_get_size(const struct batch_sizer *sizer, uint64_t statement_hash)
{
    const struct batch_score *slot = &sizer->slots[statement_hash % COUNT_OF(sizer->slots)];
    return slot->statement_hash == statement_hash ? 1 + MAX(slot->score, 0) / SCORE_PER_SLOT : 1;
}

void batch_sizer_record(struct batch_sizer *sizer, uint64_t statement_hash, int64_t duration,
                        bool has_failed)
{
    struct batch_score *slot = &sizer->slots[statement_hash % COUNT_OF(sizer->slots)];
    if (slot->statement_hash != statement_hash)
        *slot = (struct batch_score){.statement_hash = statement_hash};
    slot->score =
        duration < SLOW_BATCH_DURATION
            ? MIN(slot->score + 1, MAX_SCORE)
            : MAX(slot->score - duration / SLOW_BATCH_DURATION * SCORE_PER_SLOT, MIN_SCORE);
    if (has_failed)
        slot->score = MIN(slot->score, 0);
}
