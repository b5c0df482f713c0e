/* One statement that a client has prepared with a Parse message. */
#pragma once

#include "protocol/messages.h"
#include "sql/lexer.h"
#include "sql/session_context.h"
#include "sql/statement_cache.h"

/* PostgreSQL ignores the rest of a longer name. */
constexpr size_t MAX_IDENTIFIER_LENGTH = 63;

/* One thread's state for analysing SQL. A zeroed struct is valid. */
struct statement_workspace {
    struct statement_cache statement_cache;
    struct normalized_statement lexed;
    struct prepared_statement *spare; /* reused, so that an unnamed Parse allocates nothing */
};

/* Whether the server has the statement that the client believes it has. */
enum prepare_state {
    PREPARE_NONE,        /* it is in no registry */
    PREPARE_DEFERRED,    /* its Parse was answered locally and has not been sent */
    PREPARE_UNCONFIRMED, /* that Parse has been sent since, and is pending or has failed */
    PREPARE_CONFIRMED,
    PREPARE_OUTDATED, /* the server's result columns differ from those that the client was sent */
};

struct prepared_statement {
    unsigned reference_count;
    struct statement_workspace *workspace;
    enum prepare_state state; /* changed only by statement_registry_set_state */

    /* The body of the Parse, and its fields. For a statement that can never be answered locally,
     * only the name is kept, and parse.sql.data is nullptr. */
    struct buffer body;
    struct wire_parse parse;
    /* nullptr if the SQL could not be analysed, or there was no catalog. */
    struct statement_info *info;
    unsigned parameter_type_effects;
    struct buffer literals;
    bool has_non_ascii;
    bool depends_on_parse_settings;        /* as a timestamp literal does on the time zone */
    struct session_context *parse_context; /* those settings, if they matter and are known */
    enum relay_reason relay_reason;        /* why its Parse was relayed */
    bool is_missing_on_server;             /* valid during reconciliation */

    /* A ParameterDescription followed by a RowDescription or NoData; empty if unknown. */
    struct buffer description;
    size_t parameter_description_size;
    struct digest validated_plan; /* the plan under which `description` was last confirmed */
    /* The number of the sync batch in which the statement was parsed, until the client has received
     * its description or bound it; then 0. Within that batch PostgreSQL would keep its tables
     * locked, so the description may still be replaced without an error. */
    uint64_t unobserved_batch;
};

/* `body` is the part of a Parse that has been received, and `catalog` may be nullptr. Returns
 * nullptr if `body` does not start with a name. */
struct prepared_statement *prepared_statement_new(struct statement_workspace *workspace,
                                                  struct bytes body, bool is_complete,
                                                  const struct catalog *catalog);
struct prepared_statement *prepared_statement_retain(struct prepared_statement *statement);
/* Accepts nullptr. */
void prepared_statement_release(struct prepared_statement *statement);

/* Updates the analysis for `catalog`, which may be nullptr. Call this before the next two. */
void prepared_statement_refresh(struct prepared_statement *statement,
                                const struct catalog *catalog);
/* Both accept nullptr, as an unknown statement. */
enum statement_kind prepared_statement_get_kind(const struct prepared_statement *statement);
unsigned prepared_statement_get_effects(const struct prepared_statement *statement);
/* Discards the SQL and its analysis, so that every use is relayed and may have any effect. */
void prepared_statement_discard_analysis(struct prepared_statement *statement);

void prepared_statement_set_description(struct prepared_statement *statement,
                                        struct bytes description,
                                        size_t parameter_description_size);
/* The bodies of the two messages of the description, which must be known. */
struct bytes prepared_statement_get_parameter_types(const struct prepared_statement *statement);
struct bytes prepared_statement_get_columns(const struct prepared_statement *statement);

static inline bool prepared_statement_has_description(const struct prepared_statement *statement)
{
    return buffer_size(&statement->description) > 0;
}

/* Accepts nullptr, for which it returns false. */
static inline bool prepared_statement_is_unnamed(const struct prepared_statement *statement)
{
    return statement && statement->parse.name.size == 0;
}

static inline struct bytes truncate_identifier(struct bytes name)
{
    return (struct bytes){name.data,
                          name.size < MAX_IDENTIFIER_LENGTH ? name.size : MAX_IDENTIFIER_LENGTH};
}
