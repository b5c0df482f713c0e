/* libpq connection strings. No error quotes any part of one, as that could be the password. */
#pragma once

#include "base/buffer.h"

#include <libpq-fe.h>

/* Free the result with PQconninfoFree. On failure returns nullptr and sets *error, which the caller
 * frees. */
PQconninfoOption *conninfo_parse(const char *text, char **error);
/* nullptr if the keyword was not given, or is empty. */
const char *conninfo_get(const PQconninfoOption *options, const char *keyword);
/* Adds keyword=value to a connection string, quoted if it has to be. */
void conninfo_add(struct buffer *text, const char *keyword, const char *value);
/* Returns the valid connection string `text` in canonical form, without `password`. The caller
 * frees the result. */
char *conninfo_remove_password(const char *text);
