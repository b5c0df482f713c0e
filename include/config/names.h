/* Formats SQL identifiers as the configuration file writes them. */
#pragma once

#include "base/buffer.h"
#include "config/options.h"

extern const struct option_type type_name;   /* char * */
extern const struct option_type type_names;  /* struct names */
extern const struct option_type type_table;  /* struct table_name */
extern const struct option_type type_tables; /* struct table_names */

/* Appends `name`, in double quotes if it would otherwise be parsed as a different name. */
void names_write(struct buffer *text, const char *name);
/* `schema` may be nullptr. */
void names_write_table(struct buffer *text, const char *schema, const char *name);
