/* What can be said of a normalized statement without a session context. */
#pragma once

#include "catalog/catalog.h"
#include "stats/counters.h"

enum statement_kind {
    STATEMENT_KIND_OTHER,
    STATEMENT_KIND_READ,  /* a single SELECT that names a table of some prefix */
    STATEMENT_KIND_BEGIN, /* with an isolation level no stricter than READ COMMITTED */
    STATEMENT_KIND_COMMIT,
    STATEMENT_KIND_ROLLBACK,
    STATEMENT_KIND_DEALLOCATE,
};

struct classification {
    enum statement_kind kind;
    unsigned effects;         /* a mask of enum effect */
    enum relay_reason reason; /* why it is relayed, unless it is a STATEMENT_KIND_READ */
    const char *command_tag;  /* of a STATEMENT_KIND_BEGIN's CommandComplete */
};

/* `normalized_sql` must be followed by a NUL, here and below. */
struct classification classify_statement(struct bytes normalized_sql,
                                         const struct catalog *catalog);
/* The prepared statement that a DEALLOCATE names. It is empty for DEALLOCATE ALL, and has nullptr
 * data for any other SQL and for a name that the server might fold or truncate. */
struct bytes parse_deallocated_name(struct bytes normalized_sql);
