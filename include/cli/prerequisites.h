/* Builds the SQL that lists the unmet prerequisites of a configuration. `setup` fixes them, and
 * `check` reports them. */
#pragma once

#include "base/buffer.h"
#include "config/config.h"

/* Adds statements that begin a transaction and store `config` as JSON in the setting
 * seawall.config. */
void prerequisites_add_prologue(struct buffer *sql, const struct config *config, const char *login,
                                const char *database);
/*
 * Adds a query for that transaction, with the columns step (sort order), severity, message and fix.
 * It reads only catalogs that every role may read, and locks no table. The severities are:
 *
 *     error     setup aborts
 *     fixable   `fix` is a statement that setup runs
 *     warning   setup cannot fix it, and some configured reads will not be cached
 *     info      no action is required
 */
void prerequisites_add_query(struct buffer *sql);
/* Common table expressions that define supported_key_columns(attrelid, attnum). */
extern const char supported_key_columns_sql[];
/* A query of identity_columns, generated_columns and is_unsafe for the relation `relation_oid`. */
extern const char replica_identity_sql[];
