/* The option types for listen addresses and client networks. */
#pragma once

#include "config/config.h"
#include "config/options.h"

extern const struct option_type type_addresses; /* struct addresses */
extern const struct option_type type_networks;  /* struct networks */

bool addresses_contain(const struct listen_addresses *addresses,
                       const struct listen_address *address);
