/* The option type for a row written as a JSON object. */
#pragma once

#include "config/options.h"

extern const struct option_type type_json_row; /* cJSON * */
