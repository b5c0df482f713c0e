/* The literals and parameters of one execution of a statement, encoded as in Parse and Bind. */
#pragma once

#include "sql/cache_plan.h"

struct statement_arguments {
    struct bytes literals;
    struct bytes types; /* of the parameters, with a 16-bit count prefix; may be empty */
    struct bytes formats;
    struct bytes parameters;
};

/* Whether a load may use the arguments: none contains a word such as 'now', and none has a type
 * whose input function may run user code. */
bool arguments_are_deterministic(const struct statement_arguments *arguments,
                                 const struct cache_plan *plan);
/* The type OID of the parameter at `index`, or 0 if there is none. */
uint32_t arguments_get_type(const struct statement_arguments *arguments, size_t index);
size_t arguments_count_types(const struct statement_arguments *arguments);
