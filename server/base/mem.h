/* The heap. Running out of it ends the process, which allows nothing and which recovery turns into gaps; so sizes that
 * come from input are checked against a stated limit before they get here. Release with free(). */
#pragma once

#include <stdlib.h>

#include "base/str.h"

#define NEW(type) ((type *)mem_zeroed(1, sizeof(type)))

__attribute__((returns_nonnull)) void *mem_alloc(size_t size);
__attribute__((returns_nonnull)) void *mem_zeroed(size_t count, size_t size);
__attribute__((returns_nonnull)) void *mem_resize(void *old, size_t count, size_t size);

/* A copy ended by a NUL; NULL for an absent slice. */
char *mem_cstr(str_t text);
