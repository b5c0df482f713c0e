/* Turns the predicates on key columns into the positions of their literals and parameters. */
#pragma once

#include "catalog/catalog.h"
#include "sql/lexer.h"

struct predicate;
struct table_reference;

enum operand_source {
    OPERAND_INTEGER,
    OPERAND_NEGATED, /* an integer literal after a minus sign */
    OPERAND_STRING,
    OPERAND_PARAMETER,
};

/* A value that a key column is compared with. */
struct operand {
    enum operand_source source;
    size_t index; /* among the statement's literals, or its parameters */
    bool is_array;
    enum key_type cast; /* KEY_NONE if there is none */
};

/* The values that WHERE allows for one key column: only literals, or only parameters. */
struct key_predicate {
    struct operand *operands;
    size_t count;
    size_t row_list_offset; /* see struct predicate */
};

/* Fills in the zeroed `result`. Returns false, and leaves it zeroed, unless every value is a
 * literal or a parameter that can be read as a key of `type`. `lexed` is of the SQL that was
 * parsed. */
bool key_predicate_build(struct key_predicate *result, const struct predicate *predicate,
                         enum key_type type, const struct normalized_statement *lexed);
/* Frees the operands and zeroes the struct. */
void key_predicate_clear(struct key_predicate *predicate);
/* Fills in a zeroed element of `results` for each key column of `resolved_prefix`. Returns false,
 * and leaves them zeroed, unless `predicates` constrain all of these columns in `reference`. */
bool key_predicates_find(struct key_predicate *results, const struct predicate *predicates,
                         const struct table_reference *reference,
                         const struct resolved_prefix *resolved_prefix,
                         const struct normalized_statement *lexed);
