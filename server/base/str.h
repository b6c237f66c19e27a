/* Slices: bytes with a length, owned by someone else, and not ended by a NUL unless a function says so. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

typedef struct {
    const char *ptr; /* NULL for "absent", where that differs from empty */
    size_t len;
} str_t;

#define STR(literal) ((str_t){"" literal, sizeof(literal) - 1})
#define STR_NONE ((str_t){NULL, 0})
#define STR_FMT(s) (int)(s).len, (s).ptr ? (s).ptr : "" /* the arguments of a "%.*s" */
#define STR_NOT_FOUND SIZE_MAX

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define PRINTF_LIKE(format_at, first_at) __attribute__((format(printf, format_at, first_at)))

/* NULL gives STR_NONE. */
static inline str_t str_of(const char *text)
{
    return (str_t){text, text ? strlen(text) : 0};
}

static inline bool str_eq(str_t a, str_t b)
{
    return a.len == b.len && (a.len == 0 || memcmp(a.ptr, b.ptr, a.len) == 0);
}

static inline bool str_is(str_t s, const char *text)
{
    return str_eq(s, str_of(text));
}

/* The bytes from `start` up to `end`, both clamped to the slice. */
str_t str_slice(str_t s, size_t start, size_t end);
int str_compare(str_t a, str_t b);
bool str_eq_nocase(str_t a, str_t b);
bool str_starts(str_t s, str_t prefix);
bool str_starts_nocase(str_t s, str_t prefix);
bool str_ends(str_t s, str_t suffix);
size_t str_find(str_t s, str_t needle);
bool str_contains(str_t s, str_t needle);
str_t str_trim(str_t s);
str_t str_skip_bom(str_t s);

/* Takes the text before the next `separator` off `rest`. False once the last piece has been taken. */
bool str_split(str_t *rest, char separator, str_t *piece);

/* A whole decimal integer, with an optional minus sign. False on anything else, and on overflow. */
bool str_to_int(str_t s, int64_t *out);

/* For hash tables: quick, and seeded for each process so that input cannot be made to collide. */
uint64_t str_hash(str_t s);
