/* Describes why a statement is relayed, and suggests configuration that would cache it. */
#pragma once

#include "base/json.h"
#include "sql/cache_plan.h"

/* Sets the "reason" and "conf" columns of `row`. `plan` may be nullptr. Call on a worker thread,
 * whose stack is large enough for the parser. */
void advisor_explain_relay(cJSON *row, enum relay_reason reason, const struct cache_plan *plan);
/* Returns a context with PostgreSQL's default settings, which the caller releases. If `role` is
 * nullptr, the first of `roles` is used. */
struct session_context *advisor_create_default_context(const struct catalog *catalog,
                                                       const char *role);
