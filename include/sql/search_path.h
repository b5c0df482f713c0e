/*
 * Lookups through a client's search path. A load runs with pg_catalog alone on its path, so every
 * other name has to be schema-qualified in the load's SQL.
 */
#pragma once

#include "sql/session_context.h"

/* A schema name to insert into the SQL text. */
struct qualifier {
    size_t offset;
    const char *schema;
};

struct search_path {
    const struct catalog *catalog;
    const struct session_context *context;
    struct qualifier *qualifiers;
    size_t qualifier_count;
};

/* Whether the client has a temporary relation or type of this name. */
bool search_path_has_temporary(const struct search_path *path, const char *name);
/* Whether a user-defined function or operator on the path overloads the built-in `name`. */
bool search_path_has_overload(const struct search_path *path, const char *name);
/* Whether an extension on the path overloads the built-in `name` for one of its own types. */
bool search_path_has_extension_overload(const struct search_path *path, const char *name);
/* Returns the schema in which the path finds `name`, and records it as the qualifier for the name
 * at `offset`. Returns nullptr if the object is temporary or unknown. */
const char *search_path_resolve(struct search_path *path, enum shadowing_kind kind,
                                const char *name, size_t offset);
/* Returns `sql` with the recorded qualifiers inserted. The caller frees it. */
[[nodiscard]] char *search_path_qualify(struct search_path *path, const char *sql);
void search_path_free(struct search_path *path);
