/* seawall -t: reports that the configuration file is valid. */
#pragma once

#include "config/config.h"

/* With `verbose`, prints the parsed value of every option. Returns the exit status. */
int run_check_config_command(const struct config *config, const char *path, bool verbose);
