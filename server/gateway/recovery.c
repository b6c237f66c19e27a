/* Taking over what a dead process left: its unwritten calls become gaps, its spool is ours, and the grants that it
 * owned end. */
#include <stdio.h>

#include "base/log.h"
#include "gateway/fleet.h"
#include "store/tapes.h"
#include "tape/reader.h"

#define DIED "the gateway stopped before it was written"

typedef struct {
    const char *owner;
    const journal_mark_t *mark;
    const char *reason;
} orphan_t;

static bool was_written(gateway_run_t *run, const orphan_t *orphan)
{
    arena_t *scratch = &run->worker->scratch, arena = {0};
    const char *folder = store_run_folder(scratch, run->worker->gateway->data, run->name);
    const char *id = call_id(scratch, orphan->owner, orphan->mark->serial);
    bool found = false;
    err_t ignored;
    if (run->worker->gateway->fleet)
        return store_tape_has_call(run->worker->gateway->db, id, &found, &ignored) && found;
    for (size_t seq = orphan->mark->steps + 1; !found && seq <= tape_recorder_steps(run->recorder); seq++) {
        found = str_is(json_as_str(json_get(tape_read_entry(&arena, folder, seq, &ignored), "call")), id);
        arena_reset(&arena);
    }
    arena_free(&arena);
    return found;
}

static bool adopt_on_worker(gateway_run_t *run, void *context, err_t *err)
{
    const orphan_t *orphan = context;
    const journal_mark_t *mark = orphan->mark;
    gateway_t *gateway = run->worker->gateway;
    store_grant_t grant;
    if (!run->grant && store_grant_get(gateway->db, &run->worker->scratch, mark->grant, &grant, err))
        run->grant = grant_new(gateway, &grant);
    if (!run_current_recorder(run, err)) {
        if (err->kind != ERR_CONFLICT && err->kind != ERR_NOT_FOUND)
            return false;
        run_mark_finished(run);
        return true;
    }
    size_t gaps =
        mark->state == JOURNAL_BEHIND ? mark->gaps : mark->state == JOURNAL_ANSWERED || !was_written(run, orphan);
    if (gaps > 0)
        log_warn("a process died with calls unwritten; their tape has gaps", LOG_CSTR("run", run->name),
                 LOG_NUM("gaps", gaps));
    /* From here they are in a single node's own journal, even if the flush fails. */
    run_add_gaps(run, orphan->reason, gaps);
    return run_flush(run, err) || !gateway->fleet;
}

static bool adopt(void *gateway, const char *owner, const journal_mark_t *mark, err_t *err)
{
    return gateway_with_run(gateway, mark->run, adopt_on_worker, &(orphan_t){owner, mark, DIED}, err);
}

bool recovery_add_gap(gateway_t *gateway, const char *run, const char *grant, const char *reason, err_t *err)
{
    journal_mark_t mark = {.state = JOURNAL_ANSWERED};
    snprintf(mark.run, sizeof mark.run, "%s", run);
    snprintf(mark.grant, sizeof mark.grant, "%s", grant ? grant : "");
    return gateway_with_run(gateway, run, adopt_on_worker, &(orphan_t){"", &mark, reason ? reason : DIED}, err);
}

static bool inherit(void *gateway, const char *owner, err_t *err)
{
    return spool_inherit(gateway, owner, err) && grants_end_owned(gateway, owner, err);
}

void recovery_run(gateway_t *gateway)
{
    err_t err;
    if (!journal_recover(gateway->data, &(journal_heir_t){adopt, inherit, gateway}, &err))
        log_warn("could not recover all that a dead process left; it will be tried again", LOG_ERR(&err));
}
