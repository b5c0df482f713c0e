#include "invalidation/lsn.h"

#include <stdlib.h>

uint64_t lsn_parse(const char *text)
{
    char *end;
    uint64_t high = strtoull(text, &end, 16);
    return *end == '/' ? high << 32 | strtoull(end + 1, nullptr, 16) : 0;
}
