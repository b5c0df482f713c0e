/* seawall setup and seawall teardown. */
#pragma once

#include "config/config.h"

/* Each runs its SQL over `admin_conninfo`, or prints it if that is nullptr. Returns the exit
 * status. */
int run_setup_command(const struct config *config, const char *admin_conninfo);
int run_teardown_command(const struct config *config, const char *admin_conninfo);
