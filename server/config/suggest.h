/* The known word that a mistyped one was most likely meant to be. */
#pragma once

#include "base/arena.h"

/* Start with {.typed = …}, and offer each known word. */
typedef struct {
    str_t typed;
    str_t best; /* absent while none is close */
    size_t distance;
} suggest_t;

void suggest_offer(suggest_t *suggest, str_t word);

/* "; did you mean PREFIXword?", or "" if none was close. */
const char *suggest_hint(arena_t *arena, const suggest_t *suggest, const char *prefix);
