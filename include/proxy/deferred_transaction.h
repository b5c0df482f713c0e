/* A transaction whose BEGIN was answered locally. The server learns of it only if one of its
 * statements must be relayed, so a transaction of cache hits costs no round trip. */
#pragma once

#include "base/buffer.h"
#include "sql/statement_cache.h"

enum deferred_state {
    DEFERRED_NONE,
    DEFERRED_OPEN,
    DEFERRED_FAILED,
    DEFERRED_REPLAYING,        /* the BEGIN has been sent; ReadyForQuery will confirm it */
    DEFERRED_REPLAY_CANCELLED, /* and it, or a request injected with it, was cancelled */
};

/* What the client has done locally in its transaction, explicit or implicit. PostgreSQL rejects
 * some statements after each stage, such as SET TRANSACTION and VACUUM. */
enum transaction_progress {
    PROGRESS_NONE,
    PROGRESS_SNAPSHOT_TAKEN,
    PROGRESS_EXECUTED,
};

/* A zeroed struct is no transaction. */
struct deferred_transaction {
    enum deferred_state state;    /* changed only by set_state */
    struct statement_info *begin; /* retained; nullptr exactly in DEFERRED_NONE */
    enum transaction_progress progress;
    struct buffer notifications; /* messages withheld until the transaction ends */
};

void deferred_transaction_begin(struct deferred_transaction *transaction,
                                struct statement_info *begin);
/* Records a local error. Has no effect unless the state is DEFERRED_OPEN. */
void deferred_transaction_fail(struct deferred_transaction *transaction);
/* Ends the explicit or implicit transaction. */
void deferred_transaction_end(struct deferred_transaction *transaction);
void deferred_transaction_free(struct deferred_transaction *transaction);

/* Call once the BEGIN, if there is one, and the progress have been sent to the server. */
void deferred_transaction_mark_replayed(struct deferred_transaction *transaction);
void deferred_transaction_cancel_replay(struct deferred_transaction *transaction);
/* Call for each ReadyForQuery. Returns the transaction status to report to the client: if the BEGIN
 * was cancelled, the transaction is deferred again, as a failed one. */
char deferred_transaction_finish_replay(struct deferred_transaction *transaction,
                                        char server_status);

/* The status for a ReadyForQuery that is generated locally. */
char deferred_transaction_get_status(const struct deferred_transaction *transaction);

/* PostgreSQL sends no NotificationResponse inside a transaction, but does not know of a deferred
 * one. Returns whether `message` was withheld. Beyond a size limit, all are appended to `out`. */
bool deferred_transaction_withhold_notification(struct deferred_transaction *transaction,
                                                struct bytes message, struct buffer *out);
/* Call before the client is told that it is not in a transaction. */
void deferred_transaction_release_notifications(struct deferred_transaction *transaction,
                                                struct buffer *out);

/* Whether the client is in a transaction block of which the server knows nothing. */
static inline bool deferred_transaction_is_active(const struct deferred_transaction *transaction)
{
    return transaction->state == DEFERRED_OPEN || transaction->state == DEFERRED_FAILED;
}

static inline void deferred_transaction_advance(struct deferred_transaction *transaction,
                                                enum transaction_progress progress)
{
    if (transaction->progress < progress)
        transaction->progress = progress;
}
