/* seawall init: prints a configuration with one prefix for each table that can be cached by its
 * primary key. */
#pragma once

/* Returns the exit status. */
int run_init_command(const char *conninfo);
