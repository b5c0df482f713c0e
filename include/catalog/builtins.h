/* The built-in functions and types whose results depend only on their input and on the session
 * context. */
#pragma once

#include "base/bytes.h"

#include <stdint.h>

/* The encoding of a key column's values. The integer types are in order of width. */
enum key_type {
    KEY_NONE,
    KEY_INT2,
    KEY_INT4,
    KEY_INT8,
    KEY_UUID,
    KEY_TEXT,
};

struct builtin_type {
    const char *name;
    uint32_t oid;
    uint32_t array_oid; /* the OID of its array type */
    enum key_type key_type;
    bool reads_clock; /* its input accepts 'now' or 'today' */
};

enum function_class {
    FUNCTION_UNKNOWN,
    FUNCTION_DETERMINISTIC,
    FUNCTION_AGGREGATE,                  /* produces a row even when no row matches */
    FUNCTION_DETERMINISTIC_ON_TIMESTAMP, /* deterministic if its last argument is a date or a
                                            timestamp */
};

/* Both return nullptr for any other type. */
const struct builtin_type *builtin_find_type_by_name(const char *name);
/* `oid` is that of the type or of its array type. */
const struct builtin_type *builtin_find_type_by_oid(uint32_t oid);
enum function_class builtin_classify_function(const char *name);
/* Every function that builtin_classify_function knows, separated by spaces. */
const char *builtin_get_function_names(void);

static inline bool key_type_is_integer(enum key_type type)
{
    return type == KEY_INT2 || type == KEY_INT4 || type == KEY_INT8;
}

/* Whether equal values of the two types have the same key encoding. */
static inline bool key_types_are_compatible(enum key_type a, enum key_type b)
{
    return (a == b && a != KEY_NONE) || (key_type_is_integer(a) && key_type_is_integer(b));
}
