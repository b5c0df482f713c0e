#include "config/suggestion.h"

#include <ctype.h>
#include <string.h>
#include <sys/param.h>

constexpr int MAX_WORD_LENGTH = 64;

static bool is_same_letter(char a, char b)
{
    return tolower((unsigned char)a) == tolower((unsigned char)b);
}

/* The Damerau-Levenshtein distance (optimal string alignment) between `a` and `b`. */
static size_t compute_edit_distance(const char *a, const char *b)
{
    size_t rows = strnlen(a, MAX_WORD_LENGTH);
    size_t columns = strnlen(b, MAX_WORD_LENGTH);
    unsigned char cost[MAX_WORD_LENGTH + 1][MAX_WORD_LENGTH + 1] = {};
    for (size_t j = 0; j <= columns; j++)
        cost[0][j] = (unsigned char)j;
    for (size_t i = 1; i <= rows; i++) {
        cost[i][0] = (unsigned char)i;
        for (size_t j = 1; j <= columns; j++) {
            int best = cost[i - 1][j - 1] + !is_same_letter(a[i - 1], b[j - 1]);
            best = MIN(best, MIN(cost[i - 1][j], cost[i][j - 1]) + 1);
            if (i > 1 && j > 1 && is_same_letter(a[i - 1], b[j - 2]) &&
                is_same_letter(a[i - 2], b[j - 1]))
                best = MIN(best, cost[i - 2][j - 2] + 1);
            cost[i][j] = (unsigned char)best;
        }
    }
    return cost[rows][columns];
}

void suggestion_add_candidate(struct suggestion *suggestion, const char *word)
{
    size_t distance = compute_edit_distance(suggestion->typed, word);
    if (!suggestion->nearest || distance < suggestion->distance) {
        suggestion->nearest = word;
        suggestion->distance = distance;
    }
}

bool suggestion_is_close(const struct suggestion *suggestion)
{
    return suggestion->nearest && suggestion->distance <= (strlen(suggestion->nearest) + 2) / 3;
}
