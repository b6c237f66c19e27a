/* The console as one HTML page: the same for a server and for an export, which also holds its data. */
#pragma once

#include "json/json.h"

/* Allows the page's own script and style, and images that a tape holds; with `online`, also calls to its server. */
const char *console_policy(arena_t *arena, bool online);

/* Between the two go an export's blocks of data. */
void console_page_start(buf_t *out, const char *policy);
void console_page_add_data(buf_t *out, const char *name, const json_t *value);
void console_page_end(buf_t *out);
