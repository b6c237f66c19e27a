/* Server-sent events, as the HTML standard reads them, except that a last event needs no blank line after it. */
#pragma once

#include "base/buf.h"

typedef struct {
    str_t name; /* absent if the event had none */
    str_t data; /* its data lines joined by "\n"; absent if it had none */
} sse_event_t;

/* Takes the next event off `rest`, which starts as the whole stream after any BOM. False at the end. The event points
 * into the stream or the arena. */
bool sse_next(arena_t *arena, str_t *rest, sse_event_t *event);

void sse_write(buf_t *out, sse_event_t event);
