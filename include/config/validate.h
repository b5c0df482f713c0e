/* Validation across options. Each function returns false after setting file->error. */
#pragma once

#include "config/config.h"
#include "config/sections.h"

/* Validates [seawall] and [resp]. */
bool validate_node_options(struct ini_file *file, const struct sections *sections,
                           const struct config *config);
/* Validates `prefix`, and disables inherited options that do not apply to it. `defaults` may be
 * nullptr. */
bool finalize_prefix_options(struct ini_file *file, const struct ini_section *section,
                             const struct ini_section *defaults, const struct config *config,
                             struct prefix *prefix);
