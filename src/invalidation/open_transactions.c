#include "invalidation/open_transactions.h"

#include "base/clock.h"
#include "base/memory.h"

#include <inttypes.h>
#include <sys/param.h>

enum {
    COLUMN_OLDEST_XID,
    COLUMN_PID,
    COLUMN_IS_AGE_EXACT,
    COLUMN_AGE,
    COLUMN_NEWEST_XID,
};

/* NULL reads as 0. */
static int64_t get_integer(const PGresult *result, int column)
{
    return strtoll(PQgetvalue(result, 0, column), nullptr, 10);
}

void open_transactions_update(struct open_transactions *transactions, const PGresult *result,
                              int64_t queried_at)
{
    struct open_transaction *oldest = &transactions->oldest;
    *oldest = (struct open_transaction){
        .xid = (uint32_t)get_integer(result, COLUMN_OLDEST_XID),
        .pid = (int)get_integer(result, COLUMN_PID),
        .age = MAX(get_integer(result, COLUMN_AGE), 0),
        .is_age_exact = *PQgetvalue(result, 0, COLUMN_IS_AGE_EXACT) == 't',
    };
    transactions->newest_xid = (uint32_t)get_integer(result, COLUMN_NEWEST_XID);
    if (open_transactions_have_ended(transactions, transactions->observed_xid)) {
        transactions->observed_xid = transactions->newest_xid;
        transactions->observed_at = clock_now();
    } else if (!oldest->is_age_exact) {
        oldest->age = MAX(oldest->age, queried_at - transactions->observed_at);
    }
}

bool open_transactions_have_ended(const struct open_transactions *transactions, uint32_t xid)
{
    uint32_t oldest_xid = transactions->oldest.xid;
    return xid == 0 || oldest_xid == 0 || (int32_t)(oldest_xid - xid) > 0;
}

char *open_transaction_describe(const struct open_transaction *transaction)
{
    int64_t seconds = transaction->age / SECOND;
    if (transaction->pid == 0)
        return memory_format("prepared transaction %" PRIu32 " (open for at least %" PRId64 " s)",
                             transaction->xid, seconds);
    return memory_format("write transaction %" PRIu32 " (pid %d, open for %s%" PRId64 " s)",
                         transaction->xid, transaction->pid,
                         transaction->is_age_exact ? "" : "at least ", seconds);
}
