/* The daemon: start-up, reload and shutdown. */
#pragma once

#include "config/config.h"

/* Runs until SIGINT or SIGTERM, and returns the exit status. Takes ownership of the caller's
 * reference to `config`, which was read from `path`. Call it once per process. */
int daemon_run(const char *path, struct config *config);
