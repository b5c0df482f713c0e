/* The statements that clients send for one prefix, learned from their misses. On the loader thread.
 */
#pragma once

#include "base/map.h"
#include "postgres/credential_store.h"
#include "storage/owned_request.h"

/* A set of templates is a uint32_t with one bit for each index. */
static constexpr size_t MAX_STATEMENT_TEMPLATES = 32;

/* A keyed request, into which warm-up substitutes each key to warm. */
struct statement_template {
    struct owned_request *owned; /* nullptr in a free slot */
    int64_t last_used_at;        /* by the wall clock */
    bool is_enabled;             /* it is worth warming */
    bool is_usable;              /* and its login had credentials at the last update */
    unsigned failure_count;      /* consecutive permanent failures */
};

/* A zeroed struct is empty. */
struct warmup_statements {
    struct statement_template templates[MAX_STATEMENT_TEMPLATES];
    uint32_t new_template_mask; /* usable since warm-up last cleared the bit */
    /* Whole requests, serialized, which `refresh` reloads if the prefix has no keys to warm. */
    struct map refresh_requests;
};

typedef void refresh_request_visitor(void *context, struct bytes serialized, int64_t last_used_at);

/* A client made the request at `time`, and received its entry. */
void warmup_statements_record(struct warmup_statements *statements,
                              const struct owned_request *owned, int64_t time);
/* Adds a template that was enabled in an earlier run. */
void warmup_statements_restore(struct warmup_statements *statements,
                               const struct owned_request *owned, int64_t time);
/* Replans the templates with `catalog`, and removes those that it does not cache in the same prefix
 * and those that clients no longer use. It also checks which have credentials. */
void warmup_statements_update(struct warmup_statements *statements, const struct catalog *catalog,
                              struct credential_store *credentials);
/* Returns the templates that are enabled and have credentials. */
uint32_t warmup_statements_get_usable_mask(const struct warmup_statements *statements);
/* Removes the refresh requests that clients no longer use, and visits the rest. */
void warmup_statements_for_each_refresh_request(struct warmup_statements *statements,
                                                const struct prefix *prefix,
                                                refresh_request_visitor *visit, void *context);
void statement_template_clear(struct statement_template *template);
