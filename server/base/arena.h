/* Memory that lives and dies with one piece of work. A zeroed arena is ready; it is used by one thread at a time. */
#pragma once

#include <stdarg.h>

#include "base/str.h"

typedef struct {
    struct arena_block *blocks;
    char *next, *end;
    size_t bytes; /* held from the heap */
} arena_t;

#define ARENA_NEW(arena, type) ((type *)arena_zeroed(arena, 1, sizeof(type)))
#define ARENA_ARRAY(arena, type, count) ((type *)arena_zeroed(arena, count, sizeof(type)))

/* A growing array in an arena: `typedef LIST(thing_t) things_t;`, zeroed, then LIST_PUSH. */
#define LIST(type)                                                                                                     \
    struct {                                                                                                           \
        type *items;                                                                                                   \
        size_t count, capacity;                                                                                        \
    }
#define LIST_PUSH(arena, list, ...)                                                                                    \
    ((list)->items = arena_grow(arena, (list)->items, (list)->count, &(list)->capacity, sizeof(*(list)->items)),       \
     (list)->items[(list)->count++] = (__VA_ARGS__))

typedef LIST(str_t) str_list_t;

__attribute__((returns_nonnull)) void *arena_alloc(arena_t *arena, size_t size);
__attribute__((returns_nonnull)) void *arena_zeroed(arena_t *arena, size_t count, size_t size);

/* `items`, or a larger copy of it, with room for one more. */
__attribute__((returns_nonnull)) void *arena_grow(arena_t *arena, void *items, size_t count, size_t *capacity,
                                                  size_t size);

/* Copies, each followed by a NUL. An absent slice stays absent (NULL). */
str_t arena_str(arena_t *arena, str_t text);
char *arena_cstr(arena_t *arena, str_t text);
PRINTF_LIKE(2, 3) char *arena_printf(arena_t *arena, const char *format, ...);
PRINTF_LIKE(2, 0) char *arena_vprintf(arena_t *arena, const char *format, va_list args);

/* A copy of `text` with `to` in place of each `from`, which is not empty; followed by a NUL. */
str_t arena_replace(arena_t *arena, str_t text, str_t from, str_t to);

/* Forgets every allocation, and keeps one block of moderate size for the next piece of work. */
void arena_reset(arena_t *arena);
void arena_free(arena_t *arena);
