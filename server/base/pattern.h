/* PCRE2 patterns, compiled by its JIT and run on bytes under a limit. A pattern never changes, so threads share it. */
#pragma once

#include "base/err.h"

typedef struct pattern pattern_t;

typedef struct {
    size_t start, end;
    size_t group_start, group_end; /* the first capture group, or the whole match if that did not take part */
} pattern_match_t;

typedef enum {
    PATTERN_NO_MATCH,
    PATTERN_MATCH,
    PATTERN_GAVE_UP, /* it backtracked past its limit: whether it matches is not known */
} pattern_result_t;

pattern_t *pattern_compile(str_t source, err_t *err);
/* For what a person searches for: it matches characters, not bytes. */
pattern_t *pattern_compile_search(str_t source, bool literal, bool ignore_case, err_t *err);
void pattern_free(pattern_t *pattern);

/* The first match that starts at or after `from`. `match` may be NULL. */
pattern_result_t pattern_find(const pattern_t *pattern, str_t text, size_t from, pattern_match_t *match);

str_t pattern_source(const pattern_t *pattern);

/* No match is shorter than this. */
size_t pattern_min_length(const pattern_t *pattern);
bool pattern_may_match_empty(const pattern_t *pattern);
