#include "config/suggest.h"

#include <ctype.h>
#include <sys/param.h>

#define LONGEST_WORD 64

static int fold(char byte)
{
    return byte == '_' || byte == '.' ? '-' : tolower((unsigned char)byte);
}

/* Edits between two words, where a swap of neighbours is one, and letter case and the kind of separator are none. */
static size_t edit_distance(str_t a, str_t b)
{
    uint8_t cost[LONGEST_WORD + 1][LONGEST_WORD + 1] = {{0}};
    for (size_t i = 0; i <= a.len; i++) {
        for (size_t j = 0; j <= b.len; j++) {
            if (i == 0 || j == 0) {
                cost[i][j] = (uint8_t)(i + j);
                continue;
            }
            int best = cost[i - 1][j - 1] + (fold(a.ptr[i - 1]) != fold(b.ptr[j - 1]));
            best = MIN(best, MIN(cost[i - 1][j], cost[i][j - 1]) + 1);
            if (i > 1 && j > 1 && a.ptr[i - 1] == b.ptr[j - 2] && a.ptr[i - 2] == b.ptr[j - 1])
                best = MIN(best, cost[i - 2][j - 2] + 1);
            cost[i][j] = (uint8_t)best;
        }
    }
    return cost[a.len][b.len];
}

void suggest_offer(suggest_t *suggest, str_t word)
{
    str_t typed = suggest->typed;
    if (typed.len > LONGEST_WORD || word.len > LONGEST_WORD)
        return;
    size_t allowed = MIN(1 + typed.len / 4, 3);
    size_t distance = edit_distance(typed, word);
    bool is_part = typed.len >= 3 && (str_starts_nocase(word, typed) || str_ends(word, typed));
    if (is_part)
        distance = MIN(distance, allowed);
    if (distance <= allowed && (!suggest->best.ptr || distance < suggest->distance)) {
        suggest->best = word;
        suggest->distance = distance;
    }
}

const char *suggest_hint(arena_t *arena, const suggest_t *suggest, const char *prefix)
{
    return suggest->best.ptr ? arena_printf(arena, "; did you mean %s%.*s?", prefix, STR_FMT(suggest->best)) : "";
}
