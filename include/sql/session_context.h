/*
 * A session context: the role, search path and settings that determine what a statement means and
 * how its result is encoded. Contexts are immutable, reference-counted and interned, so equal
 * contexts are the same object.
 */
#pragma once

#include "catalog/catalog.h"
#include "stats/counters.h"

struct session_context {
    struct bytes text; /* the JSON that session_context_sql returned */
    const char *server;
    const char *login; /* session_user, as which loads log in */
    const char *role;  /* current_user */
    const struct cJSON *search_path;
    const struct cJSON *temporary_names; /* names of temporary relations and types */
    bool lacks_temporary_names;    /* a temporary schema exists, but `temporary` was not queried */
    struct digest settings_digest; /* of the login, and the role and settings that a load applies */
    bool is_utf8;                  /* both the server and the client encoding are UTF8 */
    int64_t statement_timeout;     /* 0 disables a timeout */
    int64_t lock_timeout;
    int64_t transaction_timeout; /* PostgreSQL 17 and later */
    int64_t idle_session_timeout;

    enum relay_reason reason; /* why its settings prevent caching, or RELAY_NONE */
    unsigned references;
    struct cJSON *json;
};

/* Returns the query for the backend's process id and the context's JSON. The caller frees it. */
char *session_context_format_query(bool with_temporary);
/* The format string of that query. */
extern const char session_context_sql[];
/* See apply_context.sql. */
extern const char session_context_apply_sql[];

/* Returns the interned context for `text`, retained, or nullptr if `text` is not valid. */
struct session_context *session_context_intern(struct bytes text);
/* Creates a context that no connection reported, from `json` with the server and `role` added.
 * Takes ownership of `json`. */
struct session_context *session_context_create_synthetic(struct cJSON *json,
                                                         const struct catalog *catalog,
                                                         const char *role);
struct session_context *session_context_retain(struct session_context *context);
/* Accepts nullptr. */
void session_context_release(struct session_context *context);
/* Returns why no statement can be cached in `context`, or RELAY_NONE. */
enum relay_reason session_context_check_cacheable(const struct session_context *context,
                                                  const struct catalog *catalog);
