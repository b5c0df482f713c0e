/* SHOW STATEMENTS: the statement statistics of all workers, merged. */
#pragma once

#include "admin/command_context.h"

void show_statements(struct command_context *context);
