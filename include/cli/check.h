/* seawall check: performs a node's startup steps under Seawall's own login, and reports failures.
 * It does not modify the database. */
#pragma once

#include "config/config.h"

/* Returns the exit status. */
int run_check_command(struct config *config);
