#include "proxy/deferred_transaction.h"

#include "protocol/message_types.h"

#include <assert.h>

constexpr size_t MAX_WITHHELD_SIZE = 128 * 1024;

static bool is_valid_transition(enum deferred_state from, enum deferred_state to)
{
    switch (to) {
    case DEFERRED_OPEN:
        return from == DEFERRED_NONE;
    case DEFERRED_FAILED:
        return from == DEFERRED_OPEN || from == DEFERRED_REPLAY_CANCELLED;
    case DEFERRED_REPLAYING:
        return from == DEFERRED_OPEN;
    case DEFERRED_REPLAY_CANCELLED:
        return from == DEFERRED_REPLAYING;
    case DEFERRED_NONE:
        break;
    }
    return true;
}

static void set_state(struct deferred_transaction *transaction, enum deferred_state state)
{
    assert(is_valid_transition(transaction->state, state));
    assert((state == DEFERRED_NONE) == (transaction->begin == nullptr));
    transaction->state = state;
}

void deferred_transaction_begin(struct deferred_transaction *transaction,
                                struct statement_info *begin)
{
    transaction->begin = statement_info_retain(begin);
    set_state(transaction, DEFERRED_OPEN);
}

void deferred_transaction_fail(struct deferred_transaction *transaction)
{
    if (transaction->state == DEFERRED_OPEN)
        set_state(transaction, DEFERRED_FAILED);
}

void deferred_transaction_end(struct deferred_transaction *transaction)
{
    transaction->progress = PROGRESS_NONE;
    if (transaction->state == DEFERRED_NONE)
        return;
    statement_info_release(transaction->begin);
    transaction->begin = nullptr;
    set_state(transaction, DEFERRED_NONE);
}

void deferred_transaction_free(struct deferred_transaction *transaction)
{
    deferred_transaction_end(transaction);
    buffer_free(&transaction->notifications);
}

void deferred_transaction_mark_replayed(struct deferred_transaction *transaction)
{
    transaction->progress = PROGRESS_NONE;
    if (transaction->state != DEFERRED_NONE)
        set_state(transaction, DEFERRED_REPLAYING);
}

void deferred_transaction_cancel_replay(struct deferred_transaction *transaction)
{
    if (transaction->state == DEFERRED_REPLAYING)
        set_state(transaction, DEFERRED_REPLAY_CANCELLED);
}

char deferred_transaction_finish_replay(struct deferred_transaction *transaction,
                                        char server_status)
{
    enum deferred_state state = transaction->state;
    if (state == DEFERRED_REPLAY_CANCELLED && server_status == TRANSACTION_STATUS_IDLE) {
        set_state(transaction, DEFERRED_FAILED);
        return TRANSACTION_STATUS_FAILED;
    }
    if (state == DEFERRED_REPLAYING || state == DEFERRED_REPLAY_CANCELLED)
        deferred_transaction_end(transaction);
    return server_status;
}

char deferred_transaction_get_status(const struct deferred_transaction *transaction)
{
    return transaction->state == DEFERRED_OPEN     ? TRANSACTION_STATUS_OPEN
           : transaction->state == DEFERRED_FAILED ? TRANSACTION_STATUS_FAILED
                                                   : TRANSACTION_STATUS_IDLE;
}

bool deferred_transaction_withhold_notification(struct deferred_transaction *transaction,
                                                struct bytes message, struct buffer *out)
{
    /* Once one is withheld, later ones are too, to keep their order. */
    if (!deferred_transaction_is_active(transaction) && !transaction->notifications.data)
        return false;
    buffer_add_bytes(&transaction->notifications, message);
    if (buffer_size(&transaction->notifications) > MAX_WITHHELD_SIZE)
        deferred_transaction_release_notifications(transaction, out);
    return true;
}

void deferred_transaction_release_notifications(struct deferred_transaction *transaction,
                                                struct buffer *out)
{
    if (!transaction->notifications.data)
        return;
    buffer_add_bytes(out, buffer_bytes(&transaction->notifications));
    buffer_free(&transaction->notifications);
}
