/* SHOW STATS, PREFIXES, CLIENTS, CONFIG and BANS. */
#pragma once

#include "admin/command_context.h"

void show_stats(struct command_context *context);
void show_prefixes(struct command_context *context);
void show_clients(struct command_context *context);
void show_config(struct command_context *context);
void show_bans(struct command_context *context);
