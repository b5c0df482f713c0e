/* Option types that describe keys. */
#pragma once

#include "config/options.h"

/* The comment after each type is the C type of its field. */
extern const struct option_type type_range; /* struct range */
extern const struct option_type type_regex; /* struct pattern */
extern const struct option_type type_keys;  /* struct texts */
