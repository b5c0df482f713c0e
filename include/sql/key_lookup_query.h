/*
 * The generated SELECT behind a Redis GET. It returns the rows of one key of a named prefix, each
 * as JSON text, and takes a parameter for each key column.
 */
#pragma once

#include "sql/session_context.h"

/* The text that stands for the query in cache_plan_new. It differs from all normalized SQL. The
 * caller frees it. */
char *key_lookup_query_format_id(const struct prefix *prefix);
/* The prefix name in such a text, or nullptr if `normalized_sql` is a client's statement. */
const char *key_lookup_query_parse_id(const char *normalized_sql);

/* A session context with `role` and fixed settings. The caller releases it. */
struct session_context *key_lookup_query_create_context(const struct catalog *catalog,
                                                        const char *role);
/* Why the query cannot be run for the prefix, for the caller to free; or nullptr. */
char *key_lookup_query_check(const struct resolved_prefix *resolved_prefix,
                             const struct session_context *context);

/* The functions below require that key_lookup_query_check returns nullptr. The caller frees the
 * SQL. */
char *key_lookup_query_build_sql(const struct resolved_prefix *resolved_prefix);
/* Whether a unique index guarantees at most one row for each key. */
bool key_lookup_query_is_unique(const struct resolved_prefix *resolved_prefix);
/* Appends the parameter types and the RowDescription's body, in the format of a request. */
void key_lookup_query_describe(const struct resolved_prefix *resolved_prefix, struct buffer *types,
                               struct buffer *columns);
/* Appends the prefix's fallback_row as the query would return it. */
void key_lookup_query_add_fallback(struct buffer *out,
                                   const struct resolved_prefix *resolved_prefix);
