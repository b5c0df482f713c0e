/* The console commands that change state. Each validates all its arguments before it has any
 * effect. */
#pragma once

#include "admin/command_context.h"

void control_purge(struct command_context *context);
void control_warm(struct command_context *context);
void control_ban(struct command_context *context);
void control_unban(struct command_context *context);
void control_bypass(struct command_context *context);
void control_fallback(struct command_context *context);
void control_reload(struct command_context *context);
