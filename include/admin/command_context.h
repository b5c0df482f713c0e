/* One execution of a console command: its arguments, and its result or error. */
#pragma once

#include "admin/daemon_handle.h"
#include "admin/result_set.h"

struct command_context;

struct console_command {
    const char *name;
    const char *syntax;                      /* of its arguments; nullptr if it takes none */
    const struct column_definition *columns; /* nullptr if it returns no rows */
    bool requires_admin;
    void (*run)(struct command_context *context);
    const char *help;
};

/* A zeroed struct is an empty context. */
struct command_context {
    struct daemon_handle *daemon;
    const struct console_command *command; /* nullptr for an empty query */
    char *text;
    struct bytes arguments; /* the unconsumed part of `text` */
    cJSON *rows;
    const char *sqlstate; /* nullptr unless the command has failed */
    char *error;
};

/* Returns the command's name and syntax. The caller frees the result. */
char *command_format_usage(const struct console_command *command);

/* Copies `text` into an empty context, without surrounding whitespace or trailing semicolons. */
void command_set_text(struct command_context *context, struct bytes text);
/* Frees the members and zeroes the struct. */
void command_clear(struct command_context *context);

/* Records an error, unless one is already recorded. */
[[gnu::format(printf, 3, 4)]] void command_set_error(struct command_context *context,
                                                     const char *sqlstate, const char *format, ...);
/* Records a syntax error that shows the command's usage. */
void command_set_usage_error(struct command_context *context);

/* Consumes the next argument and returns it unquoted. The caller frees the result. Returns nullptr
 * if no argument remains or an error is recorded. */
char *command_consume_argument(struct command_context *context);
/* Consumes the next arguments if they are unquoted and equal `keywords`, ignoring case. `keywords`
 * are separated by single spaces. */
bool command_consume_keyword(struct command_context *context, const char *keywords);
/* Records a usage error if an argument remains. Returns true if no error is recorded. */
[[nodiscard]] bool command_finish_arguments(struct command_context *context);
