/* "Did you mean": the valid word nearest to one that was typed. */
#pragma once

#include <stddef.h>

struct suggestion {
    const char *typed;
    const char *nearest; /* nullptr until a word has been offered */
    size_t distance;
};

/* Makes `word`, which is not copied, the nearest if its edit distance is the smallest so far. Case
 * is ignored. */
void suggestion_add_candidate(struct suggestion *suggestion, const char *word);
/* Whether the edit distance is small enough for `typed` to be a typo of `nearest`. */
bool suggestion_is_close(const struct suggestion *suggestion);
