/* The one error type. A function that can fail returns false or NULL and fills the err_t that it was given, with a
 * message that names the cause, that a user can act on, and that never holds a secret. */
#pragma once

#include "base/str.h"

/* The kind chooses the exit status and the HTTP status. */
typedef enum {
    ERR_FAILED,      /* 1, 500 */
    ERR_USAGE,       /* 2, 400: a bad argument, setting or request */
    ERR_NOT_FOUND,   /* 1, 404 */
    ERR_CONFLICT,    /* 1, 409 */
    ERR_DENIED,      /* 1, 403 */
    ERR_LIMIT,       /* 1, 413 */
    ERR_UNAVAILABLE, /* 1, 503: trying again later may work */
    ERR_BROKEN,      /* 1, 422: stored or supplied data is not what it claims to be */
} err_kind_t;

typedef struct {
    err_kind_t kind;
    char message[1024];
} err_t;

PRINTF_LIKE(3, 4) void err_format(err_t *err, err_kind_t kind, const char *format, ...);
PRINTF_LIKE(2, 3) void err_format_errno(err_t *err, const char *format, ...);
PRINTF_LIKE(2, 3) void err_prepend(err_t *err, const char *format, ...);

static inline bool err_false(void)
{
    return false;
}

/* Each gives false, for `return err_set(…)`; they are macros so that static analysis sees that. err_errno appends
 * errno's text, and makes ENOENT an ERR_NOT_FOUND. err_wrap puts "context: " before the message. */
#define err_set(err, kind, ...) (err_format(err, kind, __VA_ARGS__), err_false())
#define err_errno(err, ...) (err_format_errno(err, __VA_ARGS__), err_false())
#define err_wrap(err, ...) (err_prepend(err, __VA_ARGS__), err_false())
