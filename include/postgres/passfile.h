/* The entries of a libpq password file that apply to one server and database. */
#pragma once

#include "base/buffer.h"
#include "postgres/server_options.h"

struct passfile;

/* Reads options->passfile. A file that is missing, or that libpq would ignore, has no entries. */
struct passfile *passfile_read(const struct server_options *options);
/* Wipes the passwords. Accepts nullptr. */
void passfile_free(struct passfile *passfile);

/* Returns the reason that an existing file was ignored, or nullptr. */
const char *passfile_get_error(const struct passfile *passfile);
/* Returns the password of the first entry that matches `role`, or nullptr. */
const char *passfile_find_password(const struct passfile *passfile, const char *role);
/* Appends the line that an operator would add for `role`, with a placeholder for the password. */
void passfile_format_line(struct buffer *out, const char *role);
/* Whether both have the same entries and the same error. */
bool passfile_equal(const struct passfile *a, const struct passfile *b);
