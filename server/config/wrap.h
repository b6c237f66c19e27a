/* Filling lines with words, for help and comments. */
#pragma once

#include "base/buf.h"

#define WRAP_COLUMNS 100

/* Goes on from the end of the buffer's last line, starts each further line with `prefix`, and ends the last one.
 * A line end in `text` is kept. */
void wrap_text(buf_t *out, const char *prefix, str_t text);
