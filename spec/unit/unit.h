/* What every unit test includes: cmocka, and assertions on slices and errors. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

#include "base/err.h"
#include "base/str.h"

#define assert_str(got, want) unit_assert_str((got), (want), __FILE__, __LINE__)
#define assert_ok(call, err) unit_assert_ok((call), (err), __FILE__, __LINE__)
#define assert_fails(call, err, part) unit_assert_fails((call), (err), (part), __FILE__, __LINE__)

static inline void unit_assert_str(str_t got, const char *want, const char *file, int line)
{
    if (str_is(got, want))
        return;
    print_error("got  %.*s\nwant %s\n", STR_FMT(got), want);
    _fail(file, line);
}

static inline void unit_assert_ok(bool ok, const err_t *err, const char *file, int line)
{
    if (ok)
        return;
    print_error("failed: %s\n", err->message);
    _fail(file, line);
}

static inline void unit_assert_fails(bool ok, const err_t *err, const char *part, const char *file, int line)
{
    if (!ok && strstr(err->message, part))
        return;
    print_error("wanted an error with \"%s\", got: %s\n", part, ok ? "success" : err->message);
    _fail(file, line);
}
