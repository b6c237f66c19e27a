/* An answered call becomes a step or a gap. This is the one place where that is decided. */
#include "base/log.h"
#include "gateway/internal.h"

#define QUEUE_FULL "the recording queue was full"

static const char *gap_reason(const err_t *err)
{
    switch (err->kind) {
    case ERR_LIMIT:
        return "it was past a limit";
    case ERR_USAGE:
    case ERR_BROKEN:
        return "it could not be decoded, or a rule failed on it";
    default:
        return "it could not be normalized or written";
    }
}

static tape_tokens_t tokens_of(const gateway_call_t *call, arena_t *arena)
{
    err_t ignored;
    const rules_api_t *api = call->route->api;
    return tape_usage_tokens(api, tape_usage(arena, api, tape_parse_answer(arena, &call->taped.answer, &ignored)));
}

static bool append(gateway_run_t *run, gateway_call_t *call, tape_appended_t *appended, err_t *err)
{
    gateway_t *gateway = call->gateway;
    arena_t *arena = &run->worker->scratch;
    tape_recorder_t *recorder = gateway_run_recorder(run, err);
    if (!recorder || call->dropped) {
        appended->tokens = tokens_of(call, arena);
        return recorder && err_set(err, ERR_UNAVAILABLE, QUEUE_FULL);
    }
    json_t *extra = call->parked.extra ? json_copy_shallow(arena, call->parked.extra) : json_object(arena);
    json_set(arena, extra, "call", json_cstr(arena, call_id(arena, gateway->owner, call->serial)));
    call->taped.extra = extra;
    if (call->mark) {
        call->mark->steps = (uint32_t)tape_recorder_steps(recorder);
        call->mark->state = JOURNAL_WRITING;
    }
    return tape_recorder_append(recorder, gateway_run_redactor(run), arena, &call->taped, appended, err);
}

static void count_tokens(gateway_call_t *call, gateway_run_t *run, tape_tokens_t tokens)
{
    gateway_t *gateway = call->gateway;
    if (call->parked.verdict == GATEWAY_SERVE)
        return;
    gateway_count(gateway, GATEWAY_INPUT_TOKENS, tokens.input);
    gateway_count(gateway, GATEWAY_OUTPUT_TOKENS, tokens.output);
    gateway_count(gateway, GATEWAY_CACHE_READ_TOKENS, tokens.cache_read);
    gateway_count(gateway, GATEWAY_CACHE_WRITE_TOKENS, tokens.cache_write);
    for (size_t i = 0; i < gateway->stage_count; i++) {
        if ((call->grant->stages & (1U << i)) && gateway->stages[i]->answered)
            gateway->stages[i]->answered(run, &run->states[i], &call->grant->fields, &tokens);
    }
}

static void record_late(job_t *job, worker_t *worker);

/* A call that outlived its run goes on the sandbox's own tape, which another worker may own. */
static void move_to_sandbox(gateway_call_t *call)
{
    journal_mark_t *old = call->mark;
    call->mark = journal_mark(call->gateway->journal, JOURNAL_ANSWERED, call->grant->sandbox_run,
                              call->grant->fields.id, call->serial);
    journal_clear(call->gateway->journal, old);
    call->job.run = record_late;
    workers_submit(call->gateway, call->grant->sandbox_run, &call->job);
}

static void record_on(gateway_call_t *call, gateway_run_t *run)
{
    gateway_t *gateway = call->gateway;
    tape_appended_t appended = {0};
    err_t err;
    if (append(run, call, &appended, &err)) {
        tools_watch_step(run, call, &appended);
        gateway_count(gateway, GATEWAY_STEPS, 1);
        gateway_note_recording(gateway, NULL);
    } else if (err.kind == ERR_CONFLICT && strcmp(run->name, call->grant->sandbox_run) != 0) {
        run_mark_finished(run);
        move_to_sandbox(call);
        return;
    } else {
        const char *reason = call->dropped ? QUEUE_FULL : gap_reason(&err);
        err_format(&err, err.kind, "%s", run_safe_message(run, &run->worker->scratch, &err));
        log_error("could not record a call; its tape has a gap", LOG_CSTR("run", run->name), LOG_ERR(&err));
        gateway_note_recording(gateway, &err);
        run_add_gaps(run, reason, 1);
    }
    journal_clear(gateway->journal, call->mark);
    count_tokens(call, run, appended.tokens);
    call_trace(call, &run->worker->scratch, &appended);
    gateway_count(gateway, GATEWAY_QUEUED_BYTES, -(int64_t)call->queued_bytes);
    call_free(call);
    if (gateway->has_delayed && !gateway_queue_is_busy(gateway))
        lanes_review_soon(gateway);
}

static void record_late(job_t *job, worker_t *worker)
{
    gateway_call_t *call = CONTAINER_OF(job, gateway_call_t, job);
    record_on(call, run_of_call(worker, call->grant->sandbox_run, call));
}

void call_record(job_t *job, worker_t *worker)
{
    gateway_call_t *call = CONTAINER_OF(job, gateway_call_t, job);
    record_on(call, run_of_call(worker, call->grant->run, call));
}

const char *call_id(arena_t *arena, const char *owner, uint64_t serial)
{
    return arena_printf(arena, "%s-%llu", owner, (unsigned long long)serial);
}
