#include "base/err.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>

#include "base/utf8.h"

/* Takes `text` and frees it. It is built apart, since its arguments may point into the message that it replaces. */
static void set_message(err_t *err, buf_t *text)
{
    str_t kept = utf8_prefix(buf_str(text), sizeof err->message - 1);
    memcpy(err->message, kept.ptr, kept.len);
    err->message[kept.len] = '\0';
    buf_free(text);
}

void err_format(err_t *err, err_kind_t kind, const char *format, ...)
{
    buf_t text = {0};
    va_list args;
    va_start(args, format);
    buf_vprintf(&text, format, args);
    va_end(args);
    err->kind = kind;
    set_message(err, &text);
}

void err_format_errno(err_t *err, const char *format, ...)
{
    int cause = errno;
    buf_t text = {0};
    va_list args;
    va_start(args, format);
    buf_vprintf(&text, format, args);
    va_end(args);
    char words[128];
    buf_printf(&text, ": %s", strerror_r(cause, words, sizeof words));
    err->kind = cause == ENOENT ? ERR_NOT_FOUND : ERR_FAILED;
    set_message(err, &text);
    errno = cause;
}

void err_prepend(err_t *err, const char *format, ...)
{
    buf_t text = {0};
    va_list args;
    va_start(args, format);
    buf_vprintf(&text, format, args);
    va_end(args);
    buf_printf(&text, ": %s", err->message);
    set_message(err, &text);
}
