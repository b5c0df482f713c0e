/*
 * Classifies the sections of an INI file, and checks that each option is in a section that accepts
 * it.
 */
#pragma once

#include "config/ini_file.h"

struct prefix_section {
    const char *name;
    const struct ini_section *section;
};

/* Points into the struct ini_file. The caller frees `prefixes`, also after a failure. */
struct sections {
    const struct ini_section *seawall;
    const struct ini_section *defaults; /* may be nullptr */
    const struct ini_section *resp;     /* may be nullptr */
    struct prefix_section *prefixes;
    size_t prefix_count;
};

bool sections_classify(struct sections *sections, struct ini_file *file);
