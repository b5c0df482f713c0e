/* What running a statement might change. Anything that is not understood has every effect. */
#pragma once

#include "catalog/catalog.h"

struct parse_tree;

enum effect {
    EFFECT_CONTEXT = 1, /* settings, role or temporary tables */
    EFFECT_ROWS = 2,
    EFFECT_CATALOG = 4,
    EFFECT_ANY = 7,
};

/* Returns the effects of all statements of `tree`, as a bit mask. */
unsigned effects_analyze(const struct parse_tree *tree, const struct catalog *catalog);
/* Returns the effects of binding parameters of `types`, which is encoded as in a Parse message.
 * A domain's check constraint can run any code. `catalog` may be nullptr. */
unsigned effects_analyze_parameter_types(struct bytes types, const struct catalog *catalog);
