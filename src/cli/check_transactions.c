#include "cli/check_transactions.h"

#include "base/clock.h"
#include "base/memory.h"
#include "invalidation/open_transactions.h"

#include <unistd.h>

/* A transaction that ends before this age is not reported. */
constexpr int64_t MIN_REPORTED_AGE = 3 * SECOND;
constexpr int64_t POLL_INTERVAL = 100 * MILLISECOND;

static bool poll_transactions(struct report *report, PGconn *connection,
                              struct open_transactions *transactions)
{
    int64_t queried_at = clock_now();
    PGresult *result =
        PQexec(connection, "SET search_path = pg_catalog, pg_temp;" SQL_OPEN_TRANSACTIONS);
    bool succeeded = PQresultStatus(result) == PGRES_TUPLES_OK;
    if (succeeded)
        open_transactions_update(transactions, result, queried_at);
    else
        report_add(report, REPORT_FAILURE, nullptr, "cannot list the open transactions: %s",
                   PQerrorMessage(connection));
    PQclear(result);
    return succeeded;
}

/* Whether a node of this login is waiting to create its replication slot. */
static bool is_node_blocked(PGconn *connection)
{
    PGresult *result =
        PQexec(connection, "SELECT FROM pg_stat_activity WHERE wait_event_type = 'Lock'"
                           " AND application_name = 'seawall feed'"
                           " AND datname = current_database()");
    bool is_blocked = PQntuples(result) > 0;
    PQclear(result);
    return is_blocked;
}

static void report_blocker(struct report *report, PGconn *connection,
                           const struct open_transaction *blocker)
{
    char *description = open_transaction_describe(blocker);
    char *fix =
        blocker->pid == 0
            ? memory_copy_string("Find it in pg_prepared_xacts, then run COMMIT PREPARED or "
                                 "ROLLBACK PREPARED.")
            : memory_format("Wait for it, or as an admin: SELECT pg_terminate_backend(%d);",
                            blocker->pid);
    report_add(report, is_node_blocked(connection) ? REPORT_FAILURE : REPORT_NOTE, fix,
               "a node cannot start caching until the end of %s", description);
    free(fix);
    free(description);
}

void check_open_transactions(struct report *report, PGconn *connection)
{
    struct open_transactions transactions = {};
    if (!poll_transactions(report, connection, &transactions))
        return;
    uint32_t awaited_xid = transactions.newest_xid;
    while (!open_transactions_have_ended(&transactions, awaited_xid)) {
        if (transactions.oldest.age >= MIN_REPORTED_AGE) {
            report_blocker(report, connection, &transactions.oldest);
            return;
        }
        usleep(POLL_INTERVAL);
        if (!poll_transactions(report, connection, &transactions))
            return;
    }
}
