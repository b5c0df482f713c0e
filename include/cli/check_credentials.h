/* The part of seawall check that reports missing verifiers, passfile entries and the cache secret.
 */
#pragma once

#include "cli/report.h"
#include "config/config.h"

#include <libpq-fe.h>

void check_credentials(struct report *report, const struct config *config, PGconn *connection);
