/* Option types whose field is a char *. */
#pragma once

#include "config/options.h"

extern const struct option_type type_string;
extern const struct option_type type_path;
extern const struct option_type type_password;
extern const struct option_type type_conninfo;
extern const struct option_type type_redis_url;
