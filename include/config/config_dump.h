/* Lists the options of a configuration, and compares two configurations. */
#pragma once

#include "config/config.h"

/* `section` is "seawall", "resp" or "prefix NAME". `value` is "" for an option that has none. */
typedef void config_visitor(void *argument, const char *section, const char *name,
                            const char *value);

/* Calls `visit` for every option, with its value formatted as in the file and its secrets
 * masked. */
void config_for_each_option(const struct config *config, config_visitor *visit, void *argument);
/* Lists the changed options that need a restart, as in "listen, workers", or returns nullptr if
 * there are none. The caller frees the result. */
char *config_needs_restart(const struct config *running, const struct config *loaded);
