/* EXPLAIN: runs the steps of a read that access neither a cache tier nor PostgreSQL. */
#pragma once

#include "admin/command_context.h"

void explain_statement(struct command_context *context);
