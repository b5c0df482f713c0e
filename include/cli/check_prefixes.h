/* The part of seawall check that resolves each prefix against the catalog, as a node does. */
#pragma once

#include "cli/report.h"
#include "config/config.h"

#include <libpq-fe.h>

void check_prefixes(struct report *report, struct config *config, PGconn *connection);
