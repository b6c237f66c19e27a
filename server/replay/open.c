/* Opening a replay, and keeping it in step with its stored plan. */
#include "base/mem.h"
#include "replay/internal.h"

#include <math.h>

#include <stdlib.h>

#define MIN_WINDOW 8
#define MAX_OUTLINE_BYTES ((size_t)256 << 20) /* what is kept of all the steps, without their contents */
#define CLOCK_SLACK 0.05                      /* seconds by which two calls in a row may seem to overlap */

static void keep_step(replay_t *replay, tape_step_t step)
{
    static const char *const kept[] = {"api",      "as_sent",  "concurrency", "model", "provider",
                                       "replayed", "req_hash", "req_values",  "tree"};
    const json_t *resp = json_get(step.entry, "resp");
    int64_t status = json_as_int(json_get(resp, "status"), 0),
            concurrency = json_as_int(json_get(step.entry, "concurrency"), 1);
    json_t *entry = json_object(&replay->arena);
    for (size_t i = 0; i < COUNT_OF(kept); i++) {
        if (json_get(step.entry, kept[i]))
            json_set(&replay->arena, entry, kept[i], json_copy(&replay->arena, json_get(step.entry, kept[i])));
    }
    /* A fleet's node counts only its own calls, so those that overlap this one in time count too. */
    const json_t *timing = json_get(step.entry, "timing");
    int64_t overlapping = 1;
    double slack = replay->parallel || concurrency > 1 ? 0 : CLOCK_SLACK;
    while (overlapping < (int64_t)step.seq && overlapping < MAX_WINDOW &&
           step_at(replay, step.seq - (size_t)overlapping)->ended_at >
               json_as_double(json_get(timing, "start"), INFINITY) + slack)
        overlapping++;
    concurrency = overlapping > concurrency ? overlapping : concurrency;
    replay->foreign |= !json_get(entry, "api");
    replay->parallel |= concurrency > 1;
    if (concurrency > (int64_t)replay->window)
        replay->window = concurrency < MAX_WINDOW ? (size_t)concurrency : MAX_WINDOW;
    for (size_t back = 1; back < step.seq && back <= replay->window; back++) {
        step_t *earlier = step_at(replay, step.seq - back);
        earlier->retried |=
            earlier->failed && json_equal(json_get(earlier->step.entry, "req_hash"), json_get(entry, "req_hash"));
    }
    if (step.seq == 1 && !replay->harness)
        replay->harness = json_as_cstr(&replay->arena, json_get(step.entry, "agent"));
    step.entry = entry;
    LIST_PUSH(&replay->arena, &replay->steps,
              (step_t){.step = step,
                       .started_at = json_as_double(json_get(timing, "start"), 0),
                       .ended_at = json_as_double(json_get(timing, "end"), 0),
                       .failed = status == 408 || status == 429 || status >= TAPE_CLIENT_LEFT,
                       .abandoned = status == TAPE_CLIENT_LEFT});
}

void replay_trim(const replay_t *replay)
{
    if (replay->drops_steps)
        tape_reader_trim(conversation_reader(replay->tape));
}

bool replay_load(const replay_t *replay, const step_t *step, err_t *err)
{
    return tape_reader_load(conversation_reader(replay->tape), step->step.seq, err);
}

static bool read_steps(replay_t *replay, err_t *err)
{
    arena_t arena = {0};
    tape_step_t step;
    tape_read_t read;
    if (!replay->only_reads &&
        !str_eq(json_as_str(json_get(conversation_index(replay->tape), "head")), str_of(replay->plan.private.head)))
        return err_set(err, ERR_BROKEN, "the tape has changed since the replay was made");
    /* A fork looks through all the steps for the conversation that it goes on with, and so does its replay. */
    replay->drops_steps =
        !replay_is_fork(replay) && !replay->only_reads && !json_get(conversation_index(replay->tape), "parent");
    for (; (read = conversation_next(replay->tape, &arena, &step, err)) == TAPE_READ_STEP; arena_reset(&arena)) {
        keep_step(replay, step);
        replay_trim(replay);
        if (replay->arena.bytes + tape_reader_lasting_bytes(conversation_reader(replay->tape)) > MAX_OUTLINE_BYTES) {
            err_format(err, ERR_LIMIT, "the tape has too many steps and items to replay in %zu MiB",
                       MAX_OUTLINE_BYTES >> 20);
            break;
        }
    }
    arena_free(&arena);
    return read == TAPE_READ_END;
}

void replay_advance(replay_t *replay)
{
    while (replay->first_unserved <= replay->steps.count && step_at(replay, replay->first_unserved)->served)
        replay->first_unserved++;
}

/* Serving each step again, to nobody, gives the ids that the agent already has. */
static bool resume(replay_t *replay, const replay_today_t *today, size_t from, err_t *err)
{
    const replay_seqs_t *served = &replay->plan.served;
    arena_t arena = {0};
    attempt_t attempt = {.replay = replay, .arena = &arena, .today = today, .err = err};
    bool ok = true;
    for (size_t i = from; ok && i < served->count; i++, arena_reset(&arena)) {
        size_t seq = served->items[i];
        step_t *step = seq >= 1 && seq <= replay->steps.count ? step_at(replay, seq) : NULL;
        ok = step ? serve_step(&attempt, step, NULL, &(tape_answer_t){0})
                  : err_set(err, ERR_BROKEN, "the plan names a step that the tape lacks");
        if (ok) {
            step->served = true;
            /* The last answers may have died with the process. In a fleet they were merely another node's. */
            step->may_repeat = !replay->is_shared && served->count - i <= (replay->parallel ? replay->window : 1);
        }
    }
    replay_advance(replay);
    arena_free(&arena);
    return ok;
}

static void take_plan(replay_t *replay, const replay_plan_t *plan)
{
    arena_free(&replay->plan_arena);
    replay->plan = *replay_plan_copy(&replay->plan_arena, plan);
    replay_plan_mark_saved(&replay->saved, &replay->plan);
}

static bool follow_passed(replay_t *replay, err_t *err)
{
    const replay_plan_t *plan = &replay->plan;
    for (step_t *step = replay->steps.items; step < replay->steps.items + replay->steps.count; step++) {
        step->may_repeat &= !step->passed_over;
        step->passed_over = false;
    }
    for (size_t i = 0; i < plan->private.passed.count; i++) {
        replay_passed_t passed = plan->private.passed.items[i];
        if (passed.seq > replay->steps.count)
            return err_set(err, ERR_BROKEN, "the plan names a step that the tape lacks");
        step_at(replay, passed.seq)->passed_over = true;
        step_at(replay, passed.seq)->may_repeat = passed.may_repeat;
    }
    return true;
}

/* Brings the steps up to the plan, of whose served ones the first `known` are known. */
static bool follow_plan(replay_t *replay, const replay_today_t *today, size_t known, bool has_same_passed, err_t *err)
{
    const replay_plan_t *plan = &replay->plan;
    if (!resume(replay, today, known, err) || (!has_same_passed && !follow_passed(replay, err)))
        return false;
    replay->last_served = plan->divergence || plan->mode == REPLAY_FORK                       ? 0
                          : plan->mode == REPLAY_PREFIX && plan->at_seq < replay->steps.count ? plan->at_seq
                                                                                              : replay->steps.count;
    return true;
}

typedef struct {
    replay_t *replay;
    const replay_today_t *today;
    bool (*work)(void *context, err_t *err);
    void *context;
} holding_t;

/* Other nodes may have served steps since this one did. */
static bool follow_others(replay_t *replay, const replay_today_t *today, db_t *db, err_t *err)
{
    replay_plan_t *ours = &replay->plan;
    size_t known = ours->served.count, revision = ours->private.revision, passed_edits = ours->private.passed_edits;
    store_replay_t stored;
    if (!store_replay_read_since(db, today->arena, ours->id, revision, &stored, err))
        return false;
    replay->saved.room = replay_plan_room(replay->saved.room, &stored);
    if (stored.plan.ptr) {
        const replay_plan_t *plan = replay_plan_of(today->arena, ours->id, &stored, err);
        if (!plan || plan->private.revision == revision)
            return plan != NULL;
        take_plan(replay, plan);
        return follow_plan(replay, today, known, false, err);
    }
    if (!replay_plan_catch_up(&replay->plan_arena, ours, &stored.changes, err))
        return false;
    replay_plan_mark_saved(&replay->saved, ours);
    bool has_same_passed = ours->private.passed_edits == passed_edits;
    return ours->private.revision == revision || follow_plan(replay, today, known, has_same_passed, err);
}

static bool follow_and_work(db_t *db, void *context, err_t *err)
{
    const holding_t *holding = context;
    return follow_others(holding->replay, holding->today, db, err) && holding->work(holding->context, err);
}

bool replay_hold(replay_t *replay, const replay_today_t *today, bool (*work)(void *context, err_t *err), void *context,
                 err_t *err)
{
    loose_use_rules(replay, today->bundle);
    if (!replay->is_shared)
        return work(context, err);
    return db_exclusive(replay->db, arena_printf(today->arena, "replay %s", replay->plan.id), follow_and_work,
                        &(holding_t){replay, today, work, context}, err);
}

bool replay_save(replay_t *replay, err_t *err)
{
    return replay_plan_save(replay->db, &replay->plan, &replay->saved, err);
}

/* A copy that outlasts this revision of the plan. */
static const char *lasting(replay_t *replay, const char *text)
{
    return text ? arena_cstr(&replay->arena, str_of(text)) : NULL;
}

static bool start_normalizer(replay_t *replay, err_t *err)
{
    const rules_t *rules = rules_of(replay->recorded);
    replay->normalizer =
        tape_normalizer_new(replay->recorded, replay->harness, lasting(replay, replay->plan.private.cwd),
                            lasting(replay, replay->plan.private.home), err);
    for (size_t i = 0; replay->normalizer && i < rules->placeholders.count; i++) {
        if (rules->placeholders.items[i].numbered)
            scrub_bind(
                tape_normalizer_scrub(replay->normalizer),
                str_of(arena_printf(&replay->arena, "<%s:%d>", rules->placeholders.items[i].kind, UNMATCHED_NUMBERS)),
                STR_NONE, STR(""));
    }
    return replay->normalizer != NULL;
}

replay_t *replay_open(db_t *db, bool is_shared, const replay_plan_t *plan, rules_bundle_t *recorded,
                      const replay_today_t *today, err_t *err)
{
    replay_t *replay = NEW(replay_t);
    arena_t *arena = &replay->arena;
    replay->db = db;
    replay->is_shared = is_shared;
    take_plan(replay, plan);
    replay->folder = replay_plan_folder(arena, db_data(db), plan);
    replay->harness = lasting(replay, plan->harness);
    replay->recorded = rules_retain(recorded);
    replay->window = MIN_WINDOW;
    replay->first_unserved = 1;
    loose_use_rules(replay, today->bundle);
    replay->tape = conversation_open(replay->folder, recorded, TAPE_CHECK_CHAIN, err);
    if (!replay->tape || !read_steps(replay, err) || !start_normalizer(replay, err) ||
        !follow_plan(replay, today, 0, false, err)) {
        replay_close(replay);
        return NULL;
    }
    return replay;
}

replay_t *replay_open_to_read(const char *folder, rules_bundle_t *today, err_t *err)
{
    replay_t *replay = NEW(replay_t);
    replay->only_reads = true;
    replay->folder = arena_cstr(&replay->arena, str_of(folder));
    replay->recorded = rules_retain(today);
    loose_use_rules(replay, today);
    replay->tape = conversation_open(folder, today, TAPE_CHECK_ALL, err);
    if (replay->tape)
        replay->harness = json_as_cstr(&replay->arena, json_get(conversation_index(replay->tape), "harness"));
    if (replay->tape && read_steps(replay, err))
        return replay;
    replay_close(replay);
    return NULL;
}

void replay_close(replay_t *replay)
{
    if (!replay)
        return;
    loose_forget(replay);
    for (size_t i = 0; i < replay->from_tape.count; i++)
        pattern_free(replay->from_tape.items[i]);
    map_free(&replay->forgiven_once);
    splice_close(replay->splice);
    map_free(&replay->matched);
    map_free(&replay->values);
    map_free(&replay->unmatched_values);
    tape_normalizer_free(replay->normalizer);
    scrub_redactor_release(replay->recorded_formats);
    conversation_close(replay->tape);
    rules_release(replay->recorded);
    rules_release(replay->today);
    replay_plan_free_saved(&replay->saved);
    arena_free(&replay->plan_arena);
    arena_free(&replay->arena);
    free(replay);
}
