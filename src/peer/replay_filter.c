#include "peer/replay_filter.h"

#include "base/memory.h"

#include <sys/param.h>

static bool is_expired(struct message_origin origin, int64_t now)
{
    return origin.sent_at < now - MAX_MESSAGE_AGE;
}

static void remove_expired_senders(struct replay_filter *filter, int64_t now)
{
    for (size_t i = filter->sender_count; i-- > 0;)
        if (is_expired(filter->senders[i], now))
            filter->senders[i] = filter->senders[--filter->sender_count];
}

bool replay_filter_admit(struct replay_filter *filter, struct message_origin origin, int64_t now)
{
    if (is_expired(origin, now))
        return false;
    remove_expired_senders(filter, now);
    for (size_t i = 0; i < filter->sender_count; i++) {
        struct message_origin *sender = &filter->senders[i];
        if (sender->sender_id != origin.sender_id)
            continue;
        if (origin.sequence_number <= sender->sequence_number)
            return false;
        sender->sequence_number = origin.sequence_number;
        sender->sent_at = MAX(sender->sent_at, origin.sent_at);
        return true;
    }
    *ARRAY_PUSH(filter->senders, filter->sender_count) = origin;
    return true;
}
