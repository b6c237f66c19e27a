/* An open run: a cache that is opened when needed, flushed soon after, and put away when idle. Only its worker uses it.
 *
 * A run is dirty from the first use of its tape until a flush has stored its index and what its stages and taint have
 * pending. Meanwhile it holds a slot in the journal, by which recovery finds it after a crash. A call whose effects are
 * not all stored stays open to the fleet until that flush.
 *
 * Another process may finish the run, or remove it and use its name again. A flush that meets the first marks the run
 * finished, and run_use_tape answers the second by opening the tape anew and trying once more. */
#include "base/clock.h"
#include "base/fs.h"
#include "base/log.h"
#include "base/mem.h"
#include "recorder/internal.h"
#include "spend/sums.h"

#include <assert.h>
#include <stdlib.h>
#include <sys/param.h>

#define FLUSH_MS 500
#define POST_MS 60000
#define MAX_BEARERS 8
#define UNWRITABLE "the tape could not be opened"

open_run_t *run_of(worker_t *worker, const char *name)
{
    assert(strcmp(name, worker->key) == 0);
    open_run_t *run = worker->state;
    if (!run) {
        run = worker->state = NEW(open_run_t);
        run->recorder = worker->context;
        run->name = mem_cstr(str_of(name));
    }
    run->worker = worker;
    run->was_used = true;
    run->used_at = clock_monotonic_ms();
    return run;
}

static void add_bearer(open_run_t *run, str_t bearer)
{
    for (size_t i = 0; i < run->bearers.count; i++) {
        if (str_eq(run->bearers.items[i], bearer))
            return;
    }
    /* Past that many, the others are still removed as they are, by their format. */
    if (run->bearers.count == MAX_BEARERS)
        return;
    LIST_PUSH(&run->bearer_arena, &run->bearers, arena_str(&run->bearer_arena, bearer));
    run->redactor_base = 0;
}

open_run_t *run_of_call(worker_t *worker, const char *name, call_t *call)
{
    open_run_t *run = run_of(worker, name);
    if (run->grant != call->grant) {
        grant_release(run->grant);
        run->grant = grant_retain(call->grant);
        add_bearer(run, call->bearer);
    }
    if (call->login.len > 0)
        add_bearer(run, call->login);
    return run;
}

const node_t *run_node(const open_run_t *run)
{
    return run->recorder->node;
}

void **run_state(open_run_t *run, const stage_t *stage)
{
    size_t index = 0;
    while (run->recorder->stages[index] != stage)
        index++;
    return &run->states[index];
}

const scrub_redactor_t *run_redactor(open_run_t *run)
{
    const setup_t *setup = today_setup(run->recorder->today);
    if (run->redactor_base != scrub_redactor_id(setup->redactor)) {
        scrub_redactor_release(run->redactor);
        run->redactor = scrub_redactor_with(setup->redactor, run->bearers.items, run->bearers.count);
        run->redactor_base = scrub_redactor_id(setup->redactor);
    }
    setup_release(setup);
    return run->redactor;
}

const char *run_safe_message(open_run_t *run, arena_t *arena, const err_t *err)
{
    str_t safe;
    err_t failure;
    if (!scrub_redact(run_redactor(run), arena, str_of(err->message), &safe, &failure))
        return arena_cstr(arena, str_of(failure.message));
    return arena_cstr(arena, safe);
}

static bool find_row(open_run_t *run, arena_t *arena, store_run_t *row, err_t *err)
{
    recorder_t *recorder = run->recorder;
    if (store_run_get(recorder->node->db, arena, run->name, row, err))
        return true;
    if (err->kind != ERR_NOT_FOUND || !run->grant)
        return false;
    if (strcmp(run->name, run->grant->sandbox_run) != 0)
        return err_set(err, ERR_CONFLICT, "the run %s was removed", run->name);
    const setup_t *setup = today_setup(recorder->today);
    *row = grant_sandbox_row(run->grant, rules_of(setup->bundle)->digest);
    bool ok = store_run_add(recorder->node->db, row, err) &&
              spend_begin_run(recorder->node->db, run->name, run->grant->fields.requester, err) &&
              store_run_get(recorder->node->db, arena, run->name, row, err);
    setup_release(setup);
    return ok;
}

static bool open_tape(open_run_t *run, err_t *err)
{
    recorder_t *recorder = run->recorder;
    arena_t *arena = &run->worker->scratch;
    store_run_t row;
    if (!find_row(run, arena, &row, err))
        return false;
    if (row.finished_at > 0)
        return err_set(err, ERR_CONFLICT, "the run %s is finished", run->name);
    json_t *fields = row.extra ? json_copy_shallow(arena, row.extra) : json_object(arena);
    json_set(arena, fields, "labels", (json_t *)row.labels);
    tape_run_t tape = {.db = recorder->fleet->tape_db,
                       .folder = store_run_folder(arena, recorder->node->data, run->name),
                       .run = run->name,
                       .session_id = row.session_id,
                       .run_id = row.run_id,
                       .sandbox_id = row.sandbox_id,
                       .provider = row.provider,
                       .harness = row.harness,
                       .harness_digest = row.harness_digest,
                       .cwd = row.cwd,
                       .home = row.home,
                       .started_at = row.started_at,
                       .bundle = today_find_bundle(recorder->today, str_of(row.rules), err),
                       .extra = fields};
    if (tape.bundle && !str_is(str_of(row.rules), rules_of(tape.bundle)->digest))
        log_warn("the rules that a run began with are gone; it goes on with today's", LOG_CSTR("run", row.name));
    run->tape = tape.bundle ? tape_recorder_open(&tape, err) : NULL;
    rules_release(tape.bundle);
    if (!run->tape)
        return false;
    node_count(recorder->node, COUNTER_RECORDERS_OPEN, 1);
    run->post_at = clock_monotonic_ms() + POST_MS;
    /* A hook that an earlier process saw may have its result still to come. */
    run->hook_calls += tape_recorder_steps(run->tape) > 0;
    tape_recorder_expect_calls(run->tape, (size_t)row.steps, (size_t)row.gaps);
    tape_recorder_add_gap(run->tape, UNWRITABLE, run->unopened_gaps);
    run->unopened_gaps = 0;
    return true;
}

tape_recorder_t *run_tape(open_run_t *run, err_t *err)
{
    if (run->tape && tape_recorder_is_stale(run->tape)) {
        run_set_finished(run);
        run->finished = run->tainted = run->taint_is_pending = run->hook_is_off = false;
    }
    if (!run->tape && !open_tape(run, err))
        return NULL;
    run_mark_dirty(run);
    return run->tape;
}

bool run_use_tape(open_run_t *run, recorder_work_t use, void *context, err_t *err)
{
    if (!run_tape(run, err))
        return false;
    return use(run, context, err) ||
           (tape_recorder_is_stale(run->tape) && run_tape(run, err) && use(run, context, err));
}

static bool catch_up(open_run_t *run, void *context, err_t *err)
{
    (void)context;
    return tape_recorder_catch_up(run->tape, err);
}

tape_recorder_t *run_current_tape(open_run_t *run, err_t *err)
{
    return run_use_tape(run, catch_up, NULL, err) ? run->tape : NULL;
}

bool run_store_pending(open_run_t *run, err_t *err)
{
    const recorder_t *recorder = run->recorder;
    bool ok = tools_store_pending(run, err);
    for (size_t i = 0; ok && i < recorder->stage_count; i++)
        ok = !recorder->stages[i]->store_state || recorder->stages[i]->store_state(run, &run->states[i], err);
    return ok;
}

void run_mark_dirty(open_run_t *run)
{
    if (run->is_dirty)
        return;
    run->is_dirty = true;
    run->flush_at = clock_monotonic_ms() + FLUSH_MS;
    run->slot =
        journal_take(run->recorder->journal, JOURNAL_DIRTY, run->name, run->grant ? run->grant->fields.id : NULL, 0);
}

static void mark_clean(open_run_t *run)
{
    if (!run->is_dirty)
        return;
    fleet_t *fleet = run->recorder->fleet;
    str_t ids = buf_str(&run->calls_to_close);
    run->is_dirty = false;
    for (size_t at = 0; at < ids.len; at += sizeof(call_id_t)) {
        call_id_t id;
        memcpy(&id, ids.ptr + at, sizeof id);
        fleet->close_call(fleet, id);
    }
    buf_free(&run->calls_to_close);
    journal_clear(run->recorder->journal, run->slot);
    run->slot = NULL;
}

void run_add_gaps(open_run_t *run, const char *reason, size_t count)
{
    run_mark_dirty(run);
    node_count(run->recorder->node, COUNTER_GAPS, (int64_t)count);
    /* Until the flush, these gaps are in the journal, unless their calls' rows in open_calls stand for them. */
    if (run->slot && !run->recorder->fleet->guards_calls(run->recorder->fleet))
        run->slot->gaps += (uint32_t)count;
    if (run->tape)
        tape_recorder_add_gap(run->tape, reason, count);
    else
        run->unopened_gaps += count;
}

size_t run_weigh(open_run_t *run)
{
    size_t bytes = run->tape ? tape_recorder_bytes(run->tape) : 0;
    node_count(run->recorder->node, COUNTER_RECORDER_BYTES, (int64_t)bytes - (int64_t)run->tape_bytes);
    return run->tape_bytes = bytes;
}

static void close_tape(open_run_t *run)
{
    node_count(run->recorder->node, COUNTER_RECORDERS_OPEN, run->tape ? -1 : 0);
    tape_recorder_close(run->tape);
    run->tape = NULL;
    run_weigh(run);
}

void run_set_finished(open_run_t *run)
{
    mark_clean(run);
    close_tape(run);
    run->unopened_gaps = 0;
    run->finished = true;
}

/* A report and the finish would post these steps too. This only keeps down what a report must read from the tape. */
static void post_spending_if_due(open_run_t *run)
{
    err_t err;
    if (clock_monotonic_ms() < run->post_at)
        return;
    run->post_at = clock_monotonic_ms() + POST_MS;
    if (spend_post_run(run->recorder->node->db, run->name, tape_recorder_uses(run->tape),
                       tape_recorder_steps(run->tape), &err))
        tape_recorder_forget_uses(run->tape);
    else
        log_debug("could not add a run's steps to the spending", LOG_CSTR("run", run->name), LOG_ERR(&err));
}

bool run_flush(open_run_t *run, err_t *err)
{
    if (!run->is_dirty)
        return true;
    if (!run_tape(run, err) || !run_store_pending(run, err) || !tape_recorder_flush(run->tape, err)) {
        if (err->kind != ERR_CONFLICT && (run->tape || err->kind != ERR_NOT_FOUND))
            return false;
        run_set_finished(run);
        return true;
    }
    mark_clean(run);
    post_spending_if_due(run);
    run->index_may_wait_until = clock_monotonic_ms() + run->recorder->index_lag;
    /* The row is only a summary, which the next flush or the finish brings up to date. */
    if (!store_run_summarize(run->recorder->node->db, tape_recorder_index(run->tape, &run->worker->scratch), false,
                             err))
        log_debug("could not update a run's summary", LOG_CSTR("run", run->name), LOG_ERR(err));
    return true;
}

void run_close_call(open_run_t *run, call_id_t id)
{
    if (run_store_pending(run, &(err_t){0}) && run->unopened_gaps == 0 &&
        !(run->tape && tape_recorder_has_notes(run->tape))) {
        run->recorder->fleet->close_call(run->recorder->fleet, id);
        return;
    }
    run_mark_dirty(run);
    buf_add(&run->calls_to_close, (str_t){(const char *)&id, sizeof id});
    run_flush(run, &(err_t){0});
}

/* Its slot in the journal, if it still has one, stays for recovery. */
void run_put_away(open_run_t *run)
{
    worker_t *worker = run->worker;
    close_tape(run);
    for (size_t i = 0; i < run->recorder->stage_count; i++) {
        if (run->states[i])
            run->recorder->stages[i]->free_state(run->states[i]);
    }
    late_indexes_remove(run->recorder->late_indexes, &run->late_index);
    worker->state = NULL;
    scrub_redactor_release(run->redactor);
    grant_release(run->grant);
    arena_free(&run->bearer_arena);
    buf_free(&run->calls_to_close);
    buf_free(&run->harmless_tools);
    free(run->name);
    free(run);
}

bool run_is_empty(const open_run_t *run)
{
    if (run->finished)
        return true;
    for (size_t i = 0; i < MAX_STAGES; i++) {
        if (run->states[i])
            return false;
    }
    return !run->tape && !run->grant && run->hook_calls == 0;
}

/* Only if all that the index lacks is stored elsewhere, and nobody waits for it. */
static bool index_may_wait(const open_run_t *run)
{
    for (size_t i = 0; i < run->recorder->stage_count; i++) {
        const stage_t *stage = run->recorder->stages[i];
        if (stage->store_state && !stage->journals_state && run->states[i])
            return false;
    }
    return run->recorder->late_indexes && !run->late_index.is_wanted &&
           run->index_may_wait_until > MAX(run->flush_at, clock_monotonic_ms()) && run->tape &&
           !tape_recorder_has_notes(run->tape) && !run->taint_is_pending && run->uncounted_hook_calls == 0 &&
           run->calls_to_close.len == 0;
}

int64_t run_plan_flush(open_run_t *run)
{
    if (!index_may_wait(run))
        return run->flush_at;
    late_indexes_add(run->recorder->late_indexes, &run->late_index, run->name, run->flush_at);
    return run->index_may_wait_until;
}

bool run_flush_for_readers(open_run_t *run, err_t *err)
{
    /* A fleet's readers find all but the notes in the database. */
    if (run->recorder->fleet->tape_db && run->tape && !tape_recorder_has_notes(run->tape))
        return true;
    if (!index_may_wait(run))
        return run_flush(run, err);
    run->flush_at = clock_monotonic_ms();
    late_indexes_add(run->recorder->late_indexes, &run->late_index, run->name, run->flush_at);
    return true;
}

void run_flush_or_postpone(open_run_t *run)
{
    err_t err;
    if (run_flush(run, &err))
        return;
    node_note_recording(run->recorder->node, &err);
    run->flush_at = clock_monotonic_ms() + FLUSH_MS;
}

void run_shrink(open_run_t *run)
{
    if (run->tape && run->is_dirty)
        tape_recorder_shrink(run->tape);
    else
        close_tape(run);
    run_weigh(run);
}
