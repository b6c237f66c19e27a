/* How a pattern's matches begin, read from its source, so that a prefilter can tell when to run it. */
#pragma once

#include "base/arena.h"

#define LEAD_MAX_LENGTH 24

typedef struct {
    uint64_t bits[4];
} byteset_t;

static inline bool byteset_has(const byteset_t *set, uint8_t byte)
{
    return set->bits[byte >> 6] >> (byte & 63) & 1;
}

static inline void byteset_add(byteset_t *set, uint8_t byte)
{
    set->bits[byte >> 6] |= UINT64_C(1) << (byte & 63);
}

void byteset_add_all(byteset_t *set, const char *bytes);

/* A run of bytes, each from its own set. */
typedef struct {
    const byteset_t *sets[LEAD_MAX_LENGTH];
    size_t length;
    bool closed; /* what follows is not known */
} lead_t;

typedef LIST(lead_t) leads_t;

/* Wherever an attempt to match the pattern succeeds, the text starts with one of the leads. False for a pattern with
 * syntax that is not understood here, of which nothing may be assumed. `source` is one that PCRE2 has compiled. */
bool leads_of_pattern(arena_t *arena, str_t source, leads_t *leads);
