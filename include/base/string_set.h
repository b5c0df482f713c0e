/* A constant set of strings, written as one space-separated string. */
#pragma once

#include <string.h>

/* `set` has a space before and after each member, as in " a b ". `member` may be nullptr. */
static inline bool string_set_contains(const char *set, const char *member)
{
    size_t size = member ? strlen(member) : 0;
    if (size == 0 || strchr(member, ' '))
        return false;
    for (const char *found = set; (found = strstr(found, member)); found++)
        if (found[-1] == ' ' && found[size] == ' ')
            return true;
    return false;
}
