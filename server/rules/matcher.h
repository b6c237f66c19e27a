/* Lua's patterns, under the script's budget. Lua's own matcher cannot be interrupted, and may backtrack for years. */
#pragma once

#include "rules/sandbox.h"

#define MATCHER_MAX_CAPTURES 32
#define MATCHER_NONE SIZE_MAX

typedef struct {
    enum {
        CAPTURE_OPEN,
        CAPTURE_TEXT,
        CAPTURE_POSITION
    } state;
    size_t start, end;
} capture_t;

typedef struct {
    lua_State *lua;
    str_t text, pattern;
    size_t work; /* since the budget was last looked at */
    int depth, count;
    capture_t captures[MATCHER_MAX_CAPTURES];
} matcher_t;

/* Where a match that starts exactly at `at` ends, or MATCHER_NONE. Raises an error on a malformed pattern. */
size_t matcher_match(matcher_t *matcher, size_t at);
