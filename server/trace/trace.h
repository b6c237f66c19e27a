/* OpenTelemetry spans, sent over OTLP/HTTP by a thread of their own. The OTEL_* variables configure it. */
#pragma once

#include "config/secrets.h"
#include "json/json.h"

typedef struct tracer tracer_t;

/* What the variables ask for. `url` is NULL if they ask for no traces. */
typedef struct {
    const char *url, *ca_file;
    bool as_json, follows_parent;
    double ratio;
    int64_t timeout_ms, delay_ms, max_queued, max_batch;
    json_t *headers, *resource; /* objects of strings */
} trace_options_t;

/* ERR_USAGE names the variable. */
bool trace_options_read(arena_t *arena, const secrets_t *secrets, trace_options_t *options, err_t *err);

/* NULL, which every function here takes, if there are to be no traces. The agent that `record` runs shares these
 * variables and may read them otherwise, so one that we cannot follow is a warning. */
tracer_t *tracer_open(const secrets_t *secrets, const char *ca_file);
/* Gives what is queued a moment to go. */
void tracer_close(tracer_t *tracer);

typedef struct {
    const char *name;
    str_t traceparent; /* the caller's; may be absent or malformed */
    bool is_client;    /* otherwise it is internal */
    bool failed;
    double started_at, ended_at;
    const json_t *attributes; /* strings, whole numbers and booleans; nulls are left out */
} trace_span_t;

/* From any thread, and without waiting: a span that does not fit in the queue is dropped. */
void tracer_add(tracer_t *tracer, const trace_span_t *span);

typedef struct {
    int64_t sent, dropped;
} trace_counts_t;

trace_counts_t tracer_counts(tracer_t *tracer);
