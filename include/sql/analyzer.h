/*
 * Checks that the result of a SELECT depends only on table rows, its literals and parameters, and
 * the session context; and lists the tables that it reads.
 */
#pragma once

#include "sql/name_resolution.h"
#include "sql/search_path.h"

struct analysis {
    enum relay_reason reason; /* unless it is RELAY_NONE, the other fields are incomplete */
    struct name_resolution names;
    struct search_path search_path; /* has the qualifiers that the load's SQL needs */
    /* An aggregate or a grouping set may produce a row although no row satisfies WHERE. */
    bool may_synthesize_row;
};

/* `select` is a statement of `tree`, whose names this resolves. The result points into the tree. */
[[nodiscard]] struct analysis analyze_select(struct parse_tree *tree, struct sql_node *select,
                                             const struct session_context *context,
                                             const struct catalog *catalog);
void analysis_free(struct analysis *analysis);
