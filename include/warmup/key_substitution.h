/* Makes the request that a client would send for another row key. */
#pragma once

#include "storage/owned_request.h"

/* Whether the request reads one row key, and nothing else in it depends on that key. */
bool key_substitution_is_possible(const struct owned_request *owned);
/* `row_key` is in canonical form. Returns nullptr if it does not fit the statement. */
struct owned_request *key_substitution_apply(const struct owned_request *original,
                                             struct bytes row_key);
