/* SHOW HOTKEYS, ABSENT and REFUSED. They read no arguments, so the status page also calls them. */
#pragma once

#include "admin/command_context.h"

void show_hot_keys(struct command_context *context);
void show_absent_keys(struct command_context *context);
void show_refused_keys(struct command_context *context);
