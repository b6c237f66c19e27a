/* Deciding on each call of a replay. */
#include "base/clock.h"
#include "base/fault.h"
#include "replay/judge.h"

#define MAX_MISMATCHES 1000

typedef LIST(step_t *) candidates_t;

const char *replay_id(const replay_t *replay)
{
    return replay->plan.id;
}

const char *replay_tape_folder(const replay_t *replay)
{
    return replay->folder;
}

size_t replay_served_count(const replay_t *replay)
{
    return replay->plan.served.count - replay->plan.private.passed_over;
}

bool replay_is_fork(const replay_t *replay)
{
    return replay->plan.mode != REPLAY_STRICT;
}

bool replay_is_live(const replay_t *replay)
{
    return replay_is_fork(replay) && replay->plan.status == REPLAY_LIVE;
}

/* ---- Finding the step ---- */

/* The next unserved steps. Agents that ran side by side no longer wait for a model, so one may get far ahead of
 * another: then the next step of each conversation counts too. */
static candidates_t candidates_of(const replay_t *replay, arena_t *arena)
{
    candidates_t candidates = {0};
    size_t end = replay_is_live(replay) ? replay->last_served : replay->steps.count;
    for (size_t seq = replay->first_unserved; seq <= end && seq < replay->first_unserved + MAX_WINDOW; seq++) {
        step_t *step = step_at(replay, seq);
        if (candidates.count >= replay->window && !replay->parallel)
            break;
        if (!step->served &&
            (candidates.count < replay->window || (step->step.base > 0 && step_at(replay, step->step.base)->served)))
            LIST_PUSH(arena, &candidates, step);
    }
    return candidates;
}

/* The sides that were read before it may lose their values. */
static bool read_candidate(attempt_t *attempt, const step_t *step, side_t *want)
{
    replay_trim(attempt->replay);
    return replay_load(attempt->replay, step, attempt->err) && side_of_step(attempt, step, want);
}

/* `*found` stays NULL if none matches. */
static bool find_match(attempt_t *attempt, const candidates_t *candidates, form_kind_t kind, step_t **found,
                       side_t *want)
{
    for (size_t i = 0; i < candidates->count && !*found; i++) {
        if (!read_candidate(attempt, candidates->items[i], want))
            return false;
        if (sides_match(attempt, want, kind, true))
            *found = candidates->items[i];
    }
    return !attempt->failed;
}

static size_t fields_in_common(const side_t *a, const side_t *b)
{
    size_t count = 0;
    for (size_t i = 0; i < a->fields.count; i++) {
        for (size_t j = 0; j < b->fields.count; j++)
            count += pieces_alike(&a->fields.items[i], &b->fields.items[j], FORM_WHOLE);
    }
    return count;
}

/* The step that the agent most likely meant: the one that shares the most of its conversation, and then of its other
 * fields. A step whose base is not served yet cannot be the next. */
static json_t *explain_miss(attempt_t *attempt, const candidates_t *candidates)
{
    const replay_t *replay = attempt->replay;
    const step_t *best = NULL;
    side_t want, best_want;
    size_t best_score = 0;
    for (size_t i = 0; i < candidates->count; i++) {
        const step_t *step = candidates->items[i];
        if (i > 0 && step->step.base > 0 && !step_at(replay, step->step.base)->served)
            continue;
        if (!read_candidate(attempt, step, &want))
            return NULL;
        size_t score =
            items_in_common(&want, &attempt->got, FORM_WITHOUT_OUTPUTS) * 1024 + fields_in_common(&want, &attempt->got);
        if (!best || score > best_score) {
            best = step;
            best_want = want;
            best_score = score;
        }
    }
    if (best)
        return replay_load(replay, best, attempt->err) ? explain_difference(attempt, best, &best_want) : NULL;
    return explain_new(attempt->arena, replay->steps.count + 1, "model",
                       arena_printf(attempt->arena,
                                    "the agent made a call past the end of the tape, which has %zu steps",
                                    replay->steps.count));
}

/* ---- Deciding ---- */

static void add_mismatch(replay_t *replay, const json_t *mismatch)
{
    if (replay->plan.mismatches.count < MAX_MISMATCHES)
        LIST_PUSH(&replay->arena, &replay->plan.mismatches, json_copy(&replay->arena, mismatch));
}

static void diverge(replay_t *replay, const json_t *divergence)
{
    replay->plan.divergence = json_copy(&replay->arena, divergence);
    replay->plan.status = REPLAY_DIVERGED;
}

static void count_as_served(replay_t *replay, step_t *step)
{
    replay_plan_t *plan = &replay->plan;
    if (step->served)
        return;
    step->served = true;
    LIST_PUSH(&replay->arena, &plan->served, step->step.seq);
    replay_advance(replay);
    size_t first_mismatch = plan->mismatches.count > 0 ? replay_difference_seq(plan->mismatches.items[0]) : 0;
    plan->verified_through =
        (first_mismatch > 0 && first_mismatch < replay->first_unserved ? first_mismatch : replay->first_unserved) - 1;
    if (!replay_is_live(replay))
        plan->status = !replay_is_fork(replay) && replay->first_unserved > replay->steps.count ? REPLAY_COMPLETE
                                                                                               : REPLAY_REPLAYING;
}

/* It counts as served, and is on no fork's tape. */
static void set_passed_over(replay_t *replay, step_t *step, bool passed_over)
{
    replay_private_t *private = &replay->plan.private;
    private->passed_over = private->passed_over + passed_over - step->passed_over;
    if (step->passed_over)
        replay_plan_drop_passed(&replay->arena, &replay->plan, &replay->saved, step->step.seq);
    if (passed_over)
        LIST_PUSH(&replay->arena, &private->passed, (replay_passed_t){step->step.seq, step->may_repeat});
    step->passed_over = passed_over;
    count_as_served(replay, step);
}

/* A tool whose result comes from the tape did not run, so neither did a call that it made, such as one to sum up a
 * page. Such a call stands between the tool's call and its result, and offers no tools. */
static void pass_over_tools_calls(attempt_t *attempt, const step_t *step, const side_t *want)
{
    replay_t *replay = attempt->replay;
    bool from_tape = false;
    for (size_t i = want->items.count; i-- > 0 && want->items.items[i].index >= step->step.first_new;)
        from_tape |= want->items.items[i].loose->has_side_effects || item_has_chosen_result(attempt, want, i);
    for (size_t seq = step->step.base + 1; from_tape && step->step.base > 0 && seq < step->step.seq; seq++) {
        step_t *between = step_at(replay, seq);
        if (between->served || !replay_load(replay, between, attempt->err) ||
            conversation_offers_tools(replay->today, want->api, attempt->arena,
                                      json_get(between->step.request, "body")))
            continue;
        between->may_repeat = true;
        set_passed_over(replay, between, true);
    }
}

static void settle_tree(replay_t *replay, const json_t *divergence)
{
    if (divergence && replay->plan.tolerates_tools)
        add_mismatch(replay, divergence);
    else if (divergence)
        diverge(replay, divergence);
}

/* An agent waits before it tries again, so it is given the try that worked. A plain program may be testing its own
 * handling, and gets the error, unless it had stopped waiting and never saw one. */
static step_t *past_retries(replay_t *replay, step_t *step)
{
    for (size_t seq = step->step.seq + 1;
         (replay->harness || step->abandoned) && step->retried && seq <= replay->last_served; seq++) {
        step_t *again = step_at(replay, seq);
        if (again->served ||
            !json_equal(json_get(again->step.entry, "req_hash"), json_get(step->step.entry, "req_hash")))
            continue;
        set_passed_over(replay, step, true);
        step = again;
    }
    return step;
}

static bool serve(attempt_t *attempt, step_t *step, const side_t *want, tape_request_t *request,
                  replay_outcome_t *outcome)
{
    replay_t *replay = attempt->replay;
    step = past_retries(replay, step);
    if (!serve_step(attempt, step, want, &outcome->answer) ||
        (replay_is_fork(replay) && !rewrite_as_recorded(attempt, step, request, &outcome->as_sent)))
        return false;
    step->may_repeat = false;
    set_passed_over(replay, step, false);
    outcome->verdict = REPLAY_SERVE;
    outcome->seq = step->step.seq;
    outcome->retried = step->retried;
    return true;
}

static bool forward(attempt_t *attempt, size_t anchor, tape_request_t *request, replay_outcome_t *outcome)
{
    replay_t *replay = attempt->replay;
    if (!replay_is_live(replay)) {
        replay->plan.status = REPLAY_LIVE;
        replay->plan.live_since = replay_served_count(replay) + 1;
        replay->plan.private.anchor = anchor;
    }
    outcome->verdict = REPLAY_FORWARD;
    return rewrite_live(attempt, request, &outcome->as_sent);
}

static bool stop_or_go_live(attempt_t *attempt, tape_request_t *request, replay_outcome_t *outcome)
{
    replay_t *replay = attempt->replay;
    size_t seq = replay_difference_seq(replay->plan.divergence);
    if (!replay_is_fork(replay) || !replay->plan.live_on_divergence)
        return true;
    replay->last_served = 0;
    return forward(attempt, seq, request, outcome);
}

static bool take_match(attempt_t *attempt, step_t *step, const side_t *want, tape_request_t *request, str_t tree,
                       replay_outcome_t *outcome)
{
    replay_t *replay = attempt->replay;
    const json_t *mismatches =
        replay->plan.tolerates_tools && !step->served ? explain_mismatches(attempt, step, want) : NULL;
    for (size_t i = 0; i < json_count(mismatches); i++)
        add_mismatch(replay, json_at(mismatches, i));
    bool has_chosen = false;
    if (!step->served && !forgiven_note_step(attempt, want, &has_chosen))
        return false;
    pass_over_tools_calls(attempt, step, want);
    if (!replay_is_live(replay))
        outcome->tree = trees_note_step(attempt, step, tree, has_chosen);
    if (step->step.seq <= replay->last_served)
        return serve(attempt, step, want, request, outcome);
    settle_tree(replay, trees_take_divergence(attempt));
    return replay->plan.status == REPLAY_DIVERGED ? stop_or_go_live(attempt, request, outcome)
                                                  : forward(attempt, step->step.seq, request, outcome);
}

static bool decide(attempt_t *attempt, tape_request_t *request, str_t tree, replay_outcome_t *outcome)
{
    replay_t *replay = attempt->replay;
    candidates_t candidates = candidates_of(replay, attempt->arena), repeats = {0};
    step_t *step = NULL;
    side_t want;
    /* The tape was not normalized for this agent, but its looseners apply all the same. */
    if (!replay->harness && request->agent.ptr) {
        replay->harness = arena_cstr(&replay->arena, request->agent);
        loose_forget(replay);
    }
    if (!tape_normalize_request(replay->normalizer, secrets_as_recorded(attempt), attempt->arena, request,
                                &attempt->normal, attempt->err) ||
        !side_of_call(attempt, &attempt->got) || !find_match(attempt, &candidates, FORM_WHOLE, &step, &want) ||
        (replay->plan.tolerates_tools && !find_match(attempt, &candidates, FORM_WITHOUT_OUTPUTS, &step, &want)))
        return false;
    for (size_t seq = 1; !step && seq <= replay->steps.count; seq++) {
        if (step_at(replay, seq)->may_repeat)
            LIST_PUSH(attempt->arena, &repeats, step_at(replay, seq));
    }
    if (!find_match(attempt, &repeats, replay->plan.tolerates_tools ? FORM_WITHOUT_OUTPUTS : FORM_WHOLE, &step, &want))
        return false;
    if (step)
        return take_match(attempt, step, &want, request, tree, outcome);
    if (replay_is_live(replay) || (replay_is_fork(replay) && replay->first_unserved > replay->steps.count))
        return forward(attempt, replay->steps.count, request, outcome);
    outcome->refusal = outcomes_take_refusal(replay, attempt->arena);
    if (outcome->refusal)
        return true;
    const json_t *divergence = explain_miss(attempt, &candidates);
    if (!divergence)
        return false;
    diverge(replay, divergence);
    return stop_or_go_live(attempt, request, outcome);
}

static const char *miss_message(const replay_t *replay, arena_t *arena)
{
    const json_t *divergence = replay->plan.divergence;
    if (!divergence)
        return "this replay has ended";
    return arena_printf(
        arena, "the replay diverged at step %lld (%.*s): %.*s", (long long)json_as_int(json_get(divergence, "seq"), 0),
        STR_FMT(json_as_str(json_get(divergence, "kind"))), STR_FMT(json_as_str(json_get(divergence, "detail"))));
}

typedef struct {
    attempt_t attempt;
    tape_request_t *request;
    str_t tree;
    replay_outcome_t *outcome;
    const json_t *index; /* at the finish */
} turn_t;

static bool decide_and_save(void *context, err_t *err)
{
    turn_t *turn = context;
    replay_t *replay = turn->attempt.replay;
    bool over = replay->plan.status == REPLAY_DIVERGED || (replay->plan.ended_at > 0 && !replay_is_live(replay));
    if (fault_point("replay.call"))
        return err_set(err, ERR_FAILED, "the replay failed");
    return over || (splice_call(&turn->attempt, turn->request, turn->outcome) &&
                    (turn->outcome->verdict != REPLAY_MISS ||
                     decide(&turn->attempt, turn->request, turn->tree, turn->outcome)) &&
                    replay_save(replay, err));
}

bool replay_call(replay_t *replay, const replay_today_t *today, tape_request_t *request, str_t tree,
                 replay_outcome_t *outcome, err_t *err)
{
    turn_t turn = {{.replay = replay, .arena = today->arena, .today = today, .err = err}, request, tree, outcome, NULL};
    *outcome = (replay_outcome_t){0};
    bool ok = replay_hold(replay, today, decide_and_save, &turn, err);
    if (!ok || (outcome->verdict == REPLAY_FORWARD && !replay_is_fork(replay)))
        outcome->verdict = REPLAY_MISS;
    outcome->message = outcome->verdict == REPLAY_MISS ? miss_message(replay, today->arena) : NULL;
    return ok;
}

static bool settle_and_save(void *context, err_t *err)
{
    turn_t *turn = context;
    replay_t *replay = turn->attempt.replay;
    const replay_today_t *today = turn->attempt.today;
    if (replay->plan.ended_at > 0)
        return true;
    if (replay->plan.status != REPLAY_DIVERGED && !replay_is_live(replay)) {
        trees_note_end(&turn->attempt, json_as_str(json_get(turn->index, "tree_end")));
        const json_t *tree = trees_take_divergence(&turn->attempt);
        replay->plan.status = REPLAY_COMPLETE;
        if (replay->first_unserved <= replay->last_served)
            diverge(replay,
                    explain_new(today->arena, replay->first_unserved, "model",
                                arena_printf(today->arena,
                                             "the agent ended without making this call; %zu of %zu steps were served",
                                             replay->plan.served.count, replay->last_served)));
        else
            settle_tree(replay, tree ? tree : trees_check_reports(&turn->attempt, json_get(turn->index, "trees")));
    }
    replay->plan.ended_at = clock_now();
    return replay_save(replay, err);
}

bool replay_finish(replay_t *replay, const replay_today_t *today, const json_t *index, err_t *err)
{
    turn_t turn = {{.replay = replay, .arena = today->arena, .today = today, .err = err}, .index = index};
    return replay_hold(replay, today, settle_and_save, &turn, err);
}
