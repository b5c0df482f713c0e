/* The prepared statements that one client believes the server has, by name. */
#pragma once

#include "base/map.h"
#include "proxy/prepared_statement.h"

/* The name of the unnamed statement. */
#define UNNAMED ((struct bytes){"", 0})

/* A zeroed struct is an empty registry. */
struct statement_registry {
    struct map named;
    struct prepared_statement *unnamed;
    size_t memory_size;    /* an estimate, for the named statements */
    size_t deferred_count; /* named statements in PREPARE_DEFERRED */

    bool has_unknown_names; /* the server may have named statements that are not listed here */
    bool needs_reconcile;   /* user code has run, and may have deallocated or replaced some */
    bool has_stale_unnamed; /* the server has an unnamed statement that the client has replaced */

    /* Relayed requests that will change the registry when they succeed. */
    unsigned pending_change_count;
    unsigned pending_parse_effects;           /* of all Parse messages among them */
    struct prepared_statement *pending_parse; /* the last of those; borrowed */
};

void statement_registry_free(struct statement_registry *registry);

/* Returns nullptr if there is no statement of that name. */
struct prepared_statement *statement_registry_find(const struct statement_registry *registry,
                                                   struct bytes name);
bool statement_registry_has_capacity(const struct statement_registry *registry);
/* Retains `statement`, and replaces any statement of the same name. */
void statement_registry_add(struct statement_registry *registry,
                            struct prepared_statement *statement, enum prepare_state state);
void statement_registry_set_state(struct statement_registry *registry,
                                  struct prepared_statement *statement, enum prepare_state state);
void statement_registry_remove(struct statement_registry *registry, struct bytes name);
/* Removes the unnamed statement when the server has not been told to drop it. */
void statement_registry_drop_unnamed_locally(struct statement_registry *registry);
void statement_registry_remove_all_named(struct statement_registry *registry);

/* Whether the server has the unnamed statement that the client last parsed. */
bool statement_registry_is_unnamed_on_server(const struct statement_registry *registry);

/* Bracket a relayed request that changes the registry. `parsed` is nullptr unless it is a Parse. */
void statement_registry_begin_change(struct statement_registry *registry,
                                     struct prepared_statement *parsed);
void statement_registry_end_change(struct statement_registry *registry,
                                   const struct prepared_statement *parsed);

/* Reconciliation compares the registry with pg_prepared_statements, and discards the analysis of
 * each statement that the server no longer has. The first function returns false if no query is
 * needed. */
bool statement_registry_begin_reconcile(struct statement_registry *registry);
void statement_registry_mark_present(struct statement_registry *registry, struct bytes name);
void statement_registry_end_reconcile(struct statement_registry *registry);
