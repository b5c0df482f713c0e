/*
 * Admits each authentic peer message at most once. It keeps the highest sequence number of each
 * sender, for as long as that sender's messages are recent enough to be admitted.
 */
#pragma once

#include "base/clock.h"

#include <stddef.h>

constexpr int64_t MAX_MESSAGE_AGE = 10 * SECOND;

struct message_origin {
    uint64_t sender_id;
    uint64_t sequence_number;
    int64_t sent_at;
};

/* A zeroed struct is empty. */
struct replay_filter {
    struct message_origin *senders; /* the highest values of each */
    size_t sender_count;
};

/* Returns false for a message that is repeated, out of order, or older than MAX_MESSAGE_AGE. */
[[nodiscard]] bool replay_filter_admit(struct replay_filter *filter, struct message_origin origin,
                                       int64_t now);
