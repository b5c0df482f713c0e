/* The part of seawall check that reports a write transaction that would delay caching. */
#pragma once

#include "cli/report.h"

#include <libpq-fe.h>

/* Blocks for up to 3 seconds while such a transaction is open. */
void check_open_transactions(struct report *report, PGconn *connection);
