/*
 * The server's open write transactions, in all databases, as a login without privileges sees them.
 * They delay the creation of a slot and the caching of a newly published table, and make a slot
 * retain WAL.
 */
#pragma once

#include <libpq-fe.h>
#include <stdint.h>

/* Returns one row. Every role sees backend_xid and pid, but xact_start only for its own roles. */
#define SQL_OPEN_TRANSACTIONS                                                                      \
    "SELECT (array_agg(xid ORDER BY age(xid) DESC))[1],"                                           \
    " (array_agg(pid ORDER BY age(xid) DESC, pid NULLS FIRST))[1],"                                \
    " (array_agg(xact_start ORDER BY age(xid) DESC))[1] IS NOT NULL,"                              \
    " (array_agg((extract(epoch FROM now() - coalesce(xact_start, prepared)) * 1e6)::int8"         \
    " ORDER BY age(xid) DESC))[1], (array_agg(xid ORDER BY age(xid)))[1]"                          \
    " FROM (SELECT backend_xid, pid, xact_start, NULL FROM pg_stat_activity"                       \
    " WHERE backend_xid IS NOT NULL"                                                               \
    " UNION ALL SELECT transaction, NULL, NULL, prepared FROM pg_prepared_xacts)"                  \
    " AS open (xid, pid, xact_start, prepared)"

struct open_transaction {
    uint32_t xid; /* 0: there is none */
    int pid;      /* 0 for a prepared transaction */
    int64_t age;  /* a lower bound unless is_age_exact */
    bool is_age_exact;
};

/* Zero it before the first update. */
struct open_transactions {
    struct open_transaction oldest;
    uint32_t newest_xid;
    /* Every transaction up to observed_xid had begun by observed_at. */
    uint32_t observed_xid;
    int64_t observed_at;
};

/* `result` starts with the columns of SQL_OPEN_TRANSACTIONS, and was requested at `queried_at`. */
void open_transactions_update(struct open_transactions *transactions, const PGresult *result,
                              int64_t queried_at);
/* Whether every transaction up to `xid` has ended. True if `xid` is 0. */
bool open_transactions_have_ended(const struct open_transactions *transactions, uint32_t xid);
/* For example "write transaction 741 (pid 5120, open for at least 3 s)". The caller frees it. */
[[nodiscard]] char *open_transaction_describe(const struct open_transaction *transaction);
