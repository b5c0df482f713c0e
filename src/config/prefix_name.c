#include "config/prefix_name.h"

#include "base/memory.h"

#include <string.h>
#include <strings.h>

/* A prefix's name appears in metric labels and Redis keys, where : # { and } are special. */
static const char FORBIDDEN_CHARACTERS[] = ":#{}[]\"'\\ \t";

constexpr int MAX_PREFIX_NAME_LENGTH = 128;

char *prefix_name_validate(const char *name)
{
    if (!*name)
        return memory_copy_string("a prefix needs a name, as in [prefix product]");
    if (strpbrk(name, FORBIDDEN_CHARACTERS))
        return memory_format("the prefix name \"%s\" may not hold white space, colons, #, "
                             "braces, brackets, quotes or backslashes",
                             name);
    if (strlen(name) > MAX_PREFIX_NAME_LENGTH)
        return memory_format("a prefix name has at most %d bytes", MAX_PREFIX_NAME_LENGTH);
    return nullptr;
}

static bool is_name_used(const struct names *used_names, const char *name)
{
    for (size_t i = 0; i < used_names->count; i++) {
        if (strcasecmp(used_names->items[i], name) == 0)
            return true;
    }
    return false;
}

char *prefix_name_generate(const char *table, const struct names *used_names)
{
    char *name = memory_copy_string(table);
    for (unsigned number = 2;; number++) {
        for (char *c = name; (c = strpbrk(c, FORBIDDEN_CHARACTERS));)
            *c = '_';
        if (!is_name_used(used_names, name))
            return name;
        free(name);
        name = memory_format("%s_%u", table, number);
    }
}
