/*
 * The INI syntax of the configuration file: sections and settings with their line numbers, not yet
 * interpreted.
 */
#pragma once

#include <stddef.h>

struct ini_setting {
    char *name;
    char *value; /* without its trailing comment */
    unsigned line;
};

struct ini_section {
    char *title; /* the text between the brackets, trimmed */
    unsigned line;
    struct ini_setting *settings;
    size_t count;
};

struct ini_file {
    const char *path;
    struct ini_section *sections;
    size_t count;
    char *error; /* the first error, as "file:line: message"; the caller frees it */
};

/* Reads file->path. Not thread-safe, because inih's options are global. */
bool ini_file_read(struct ini_file *file);
void ini_file_free(struct ini_file *file);
/* Sets file->error unless it is already set, and returns false. `line` 0 means the whole file. */
[[gnu::format(printf, 3, 4)]] bool ini_file_fail(struct ini_file *file, unsigned line,
                                                 const char *format, ...);
/* Finds the first setting called `name`, ignoring case. `section` may be nullptr. */
const struct ini_setting *ini_section_find(const struct ini_section *section, const char *name);
