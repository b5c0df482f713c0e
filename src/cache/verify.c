#include "cache/verify.h"

#include "base/epoch.h"
#include "base/hash.h"
#include "base/log.h"
#include "base/memory.h"
#include "invalidation/barrier_wait_queue.h"
#include "protocol/codec.h"

static constexpr unsigned MAX_VERIFICATIONS = 32;

struct verification {
    struct database *database;
    struct owned_request *owned;
    struct entry *served;
    bool is_from_filter;
    struct barrier_waiter barrier_waiter;
};

static void free_verification(struct verification *verification)
{
    verification->database->verification_count--;
    owned_request_release(verification->owned);
    entry_release(verification->served);
    free(verification);
}

/* The sum is independent of the order of the rows, which only ORDER BY would fix. */
static uint64_t sum_message_hashes(const struct entry *entry)
{
    uint64_t sum = 0;
    struct message message;
    for (struct bytes rest = entry_get_reply(entry); wire_peek(rest, &message) == WIRE_COMPLETE;
         rest = bytes_skip(rest, message.size))
        sum += hash_stable(message.body, 0);
    return sum;
}

static bool would_still_be_served(const struct verification *verification,
                                  const struct database_state *state)
{
    const struct owned_request *owned = verification->owned;
    struct freshness_requirement requirement = {
        .required_lsn = freshness_get_required_lsn(&owned->request, owned->row_keys, state)};
    if (verification->is_from_filter && requirement.required_lsn != LSN_UNKNOWN)
        return freshness_proves_empty_result(&owned->request, owned->row_keys, state);
    return !(freshness_check(verification->served->validity, requirement, 0) &
             FRESHNESS_INVALIDATED);
}

/* After both barriers, the node knows of every change that the load could have seen. */
static void on_barriers_finished(struct barrier_waiter *waiter, unsigned passed)
{
    struct verification *verification = CONTAINER_OF(waiter, struct verification, barrier_waiter);
    const struct request *request = &verification->owned->request;
    epoch_enter();
    if (passed == BARRIER_BOTH &&
        would_still_be_served(verification, database_get_state(verification->database))) {
        request_increment_counter(request, COUNT_MISMATCHES);
        log_error("prefix %s: a cached reply differs from PostgreSQL's, and no change explains it",
                  request_get_prefix(request)->name);
    }
    epoch_leave();
    free_verification(verification);
}

static void on_loaded(struct waiter *waiter)
{
    struct verification *verification = waiter->owner;
    bool has_entry = waiter->result == FETCH_RESULT_ENTRY;
    if (has_entry)
        request_increment_counter(&verification->owned->request, COUNT_VERIFIED);
    if (has_entry && sum_message_hashes(waiter->entry) != sum_message_hashes(verification->served))
        barrier_wait_start(verification->database->shard->barrier_wait_queue,
                           &verification->barrier_waiter, BARRIER_BOTH, SECOND);
    else
        free_verification(verification);
    waiter_free(waiter);
}

void verify_hit(struct database *database, struct prefix_runtime *runtime,
                const struct request *request, const struct entry *served, bool is_from_filter)
{
    struct owned_request *owned =
        database->verification_count < MAX_VERIFICATIONS ? owned_request_new(request) : nullptr;
    if (!owned)
        return;
    database->verification_count++;
    struct verification *verification = memory_new(sizeof *verification);
    *verification = (struct verification){.database = database,
                                          .owned = owned,
                                          .served = entry_retain(served),
                                          .is_from_filter = is_from_filter,
                                          .barrier_waiter.done = on_barriers_finished};
    struct waiter *waiter = waiter_new(owned_request_retain(owned), runtime,
                                       (struct freshness_requirement){.required_lsn = LSN_UNKNOWN});
    waiter->is_background = true;
    waiter_set_callback(waiter, database->shard->loop, on_loaded, verification);
    cache_shard_submit(database->shard, waiter);
}
