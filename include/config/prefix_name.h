/* Validates and generates the NAME of a [prefix NAME] section. */
#pragma once

#include "config/config.h"

/* Returns nullptr if `name` is valid, or else an error message that the caller frees. */
[[nodiscard]] char *prefix_name_validate(const char *name);
/* Derives a valid prefix name from `table` that is not in `used_names`. The caller frees it. */
char *prefix_name_generate(const char *table, const struct names *used_names);
