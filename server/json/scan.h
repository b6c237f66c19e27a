/* Walking JSON text by byte spans, without building values: to skip what was seen before, and to change one value of a
 * body while every other byte stays. Spans are found by brackets and quotes alone; json_parse checks what is in one. */
#pragma once

#include "json/json.h"

typedef struct {
    const char *at, *end;
    char closer;
    bool started, broken;
} json_scan_t;

/* Enters the array or object that starts `text`, after any white space; `opener` is '[' or '{'. */
bool json_scan_open(json_scan_t *scan, str_t text, char opener);

/* Moves to the start of the next child. In an object `key` gets the key's span, quotes included. False after the
 * closing bracket, or when the text is not JSON, which sets `broken`. The caller then moves `at` past the child. */
bool json_scan_next(json_scan_t *scan, str_t *key);

/* Moves past the child, and gives its span. */
str_t json_scan_skip(json_scan_t *scan);

/* Whether a key's span spells `key`, with whatever escapes. */
bool json_scan_key_is(str_t span, str_t key);

static inline str_t json_scan_rest(const json_scan_t *scan)
{
    return (str_t){scan->at, (size_t)(scan->end - scan->at)};
}

/* The span within `text` of the value at an RFC 6901 pointer, or STR_NONE. */
str_t json_scan_pointer(str_t text, str_t pointer);
