/* A growing run of bytes on the heap. A zeroed buffer is ready. */
#pragma once

#include <stdarg.h>

#include "base/arena.h"

typedef struct {
    char *ptr;
    size_t len, capacity;
} buf_t;

void buf_grow(buf_t *buf, size_t more);

/* Room for `more` bytes and a NUL at the end, for the caller to fill and then count in `len`. */
static inline char *buf_reserve(buf_t *buf, size_t more)
{
    if (!buf->ptr || buf->capacity - buf->len <= more)
        buf_grow(buf, more);
    return buf->ptr + buf->len;
}

static inline void buf_add(buf_t *buf, str_t bytes)
{
    if (bytes.len == 0)
        return;
    memcpy(buf_reserve(buf, bytes.len), bytes.ptr, bytes.len);
    buf->len += bytes.len;
}

static inline void buf_add_char(buf_t *buf, char byte)
{
    *buf_reserve(buf, 1) = byte;
    buf->len++;
}

/* Good until the buffer next changes. */
static inline str_t buf_str(const buf_t *buf)
{
    return (str_t){buf->ptr ? buf->ptr : "", buf->len};
}

const char *buf_cstr(buf_t *buf);
PRINTF_LIKE(2, 3) void buf_printf(buf_t *buf, const char *format, ...);
PRINTF_LIKE(2, 0) void buf_vprintf(buf_t *buf, const char *format, va_list args);

/* Moves the bytes into the arena, followed by a NUL, and frees the buffer. */
str_t buf_finish(buf_t *buf, arena_t *arena);
void buf_free(buf_t *buf);
