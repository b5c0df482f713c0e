/* Option types for numbers with units. Each needs `minimum` and `maximum`. */
#pragma once

#include "config/options.h"

/* The comment after each type is the C type of its field. */
extern const struct option_type type_count;    /* unsigned */
extern const struct option_type type_duration; /* int64_t */
extern const struct option_type type_ttl;      /* int64_t; a duration, or DURATION_NEVER */
extern const struct option_type type_size;     /* size_t */
extern const struct option_type type_ratio;    /* double, 1 for 100% */
extern const struct option_type type_jitter;   /* struct jitter; the bounds are for a duration */
extern const struct option_type type_rate;     /* struct rate; the bounds are for its period */
