#pragma once

#include "base/arena.h"

/* Unix seconds. */
double clock_now(void);

/* Milliseconds from an arbitrary start, never going back. */
int64_t clock_monotonic_ms(void);
void clock_sleep_ms(int64_t ms);

/* RFC 3339 in UTC: 2026-10-16T15:02:11Z, with milliseconds when `seconds` has a fraction. */
char *clock_format(arena_t *arena, double seconds);

/* RFC 3339 with Z or an offset. A time with no zone is ambiguous, and refused. */
bool clock_parse(str_t text, double *seconds);
