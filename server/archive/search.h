/* What `grep` does, a page at a time. */
#pragma once

#include "archive/archive.h"
#include "base/pattern.h"

#define ARCHIVE_MAX_PATTERN_BYTES 4096

typedef struct {
    const pattern_t *pattern;
    const char *run;   /* a whole name; NULL for every run, newest first */
    const char *after; /* the `next` of the page before, or NULL */
    size_t limit;      /* of matches */
    /* A listed run's tape, for the archive's `caller`. ERR_CONFLICT if an open run has none yet. */
    const char *(*find_tape)(void *caller, const char *run, err_t *err);
} archive_search_t;

/* {matches, failures: [{run, error}], broken_seals: [{run, error}], next}. A page may be short or empty and still have
 * a `next`. */
json_t *archive_search(const archive_t *archive, const archive_search_t *search, err_t *err);
