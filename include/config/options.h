/* The option table, which drives parsing, defaults, ranges, comparing, showing and freeing. */
#pragma once

#include "base/buffer.h"

enum option_scope {
    SCOPE_SEAWALL, /* [seawall]; a field of struct config */
    SCOPE_RESP,    /* [resp]; a field of struct config */
    SCOPE_PREFIX,  /* [prefix NAME] alone; a field of struct prefix */
    SCOPE_POLICY,  /* [prefix NAME] or [defaults]; a field of struct prefix */
};

#define SCOPE_BIT(scope) (1U << (scope))
#define PREFIX_SCOPES (SCOPE_BIT(SCOPE_PREFIX) | SCOPE_BIT(SCOPE_POLICY))
#define ANY_SCOPE (~0U)

struct option_spec;

/* Appends the value of `field` to `text` in configuration file syntax, or nothing if the option is
 * off. */
typedef void option_formatter(const struct option_spec *option, const void *field,
                              struct buffer *text);

struct option_type {
    size_t size;
    /* Parses `text` into the zeroed `field`. Returns nullptr, or an error message that the caller
     * frees. */
    char *(*parse)(const struct option_spec *option, const char *text, void *field);
    /* Two values are equal if and only if their formatted text is equal. */
    option_formatter *show;
    /* Also accepts a zeroed or partly parsed `field`. nullptr if the type owns no memory. */
    void (*release)(void *field);
    /* Like `show`, with passwords masked. nullptr unless the value is a secret. */
    option_formatter *mask;
    /* Quote characters that `parse` interprets, so they are not stripped from the value. May be
     * nullptr. */
    const char *significant_quotes;
};

/* Defaults and bounds are in configuration file syntax. */
struct option_spec {
    const char *name;
    enum option_scope scope;
    size_t offset;
    const struct option_type *type;
    const char *default_value; /* nullptr: the field stays zero */
    const char *minimum;
    const char *maximum;
    const char *zero_keyword;   /* the value that leaves the field zero */
    const char *const *choices; /* in the order of the field's enum, ending with nullptr */
    bool needs_restart;
};

extern const struct option_spec option_specs[];
extern const size_t option_count;

/* Finds the option `name` in `scopes`, ignoring case. Returns nullptr if there is none. */
const struct option_spec *option_find(const char *name, unsigned scopes);
/* Parses `text` into the option's field of `target`. Returns nullptr, or an error message that the
 * caller frees. */
[[nodiscard]] char *option_set(const struct option_spec *option, const char *text, void *target);
/* Formats the option's value in `target`, or "" if it has none. The caller frees the result. */
char *option_format_value(const struct option_spec *option, const void *target, bool masked);
/* Frees what the field owns, and zeroes it. */
void option_release(const struct option_spec *option, void *target);
