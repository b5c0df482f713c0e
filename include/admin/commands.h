/* The table of console commands. Commands perform no socket I/O. */
#pragma once

#include "admin/command_context.h"

/* Looks up the command in `text`, and checks the privilege and the presence of arguments. Records
 * an error in `context` on failure. Thread-safe. */
void command_prepare(struct command_context *context, struct bytes text, bool is_admin);
/* Executes a prepared command. Call on the main thread. */
void command_run(struct command_context *context, struct daemon_handle *daemon);
