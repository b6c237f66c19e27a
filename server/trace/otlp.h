/* OTLP's messages. They are built in its JSON form, from which its protobuf form follows. */
#pragma once

#include "trace/trace.h"

typedef struct {
    char trace[33], span[17], parent[17]; /* in hex; `parent` may be empty */
} otlp_ids_t;

json_t *otlp_span(arena_t *arena, const trace_span_t *span, const otlp_ids_t *ids);
/* An ExportTraceServiceRequest. `resource` is an object of attributes. */
json_t *otlp_request(arena_t *arena, const json_t *resource, json_t *spans);
void otlp_write_protobuf(buf_t *out, const json_t *request);
