/* UTF-8 validation. */
#pragma once

#include "base/bytes.h"

/* Rejects overlong forms, surrogates and code points above U+10FFFF, as PostgreSQL does. */
bool utf8_is_valid(struct bytes text);
