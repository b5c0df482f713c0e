/* Option types for a fixed set of values. */
#pragma once

#include "config/options.h"

/* The comment after each type is the C type of its field. */
extern const struct option_type type_bool; /* bool */
extern const struct option_type type_enum; /* an enum; needs `choices` */
