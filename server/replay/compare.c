#include "replay/compare.h"

#include "replay/comparing.h"

#include <stdlib.h>

static int in_order(const void *left, const void *right)
{
    const found_t *a = left, *b = right;
    if ((a->place == IN_FILES) != (b->place == IN_FILES))
        return a->place == IN_FILES ? 1 : -1;
    if (a->seq != b->seq)
        return a->seq < b->seq ? -1 : 1;
    return (a->number > b->number) - (a->number < b->number);
}

/* The first difference in the form that the first release gave it. */
static json_t *as_released(arena_t *arena, const found_t *first)
{
    static const char *const places[] = {"request", "answer", "files"};
    json_t *difference = json_object(arena);
    json_set(arena, difference, "step", json_int(arena, (int64_t)first->seq));
    json_set(arena, difference, "in", json_cstr(arena, first->at_end ? "length" : places[first->place]));
    json_set(arena, difference, "longer", first->at_end ? json_get(first->told, "only_in") : NULL);
    json_set(arena, difference, "changes", first->at_end ? json_array(arena) : json_get(first->told, "changes"));
    return difference;
}

static json_t *make_report(comparing_t *comparing, json_t *fork, bool files_compared)
{
    arena_t *arena = &comparing->kept;
    size_t count = comparing->found.count, same = comparing->runs[0].replay->steps.count;
    const found_t *first = count > 0 ? comparing->found.items : NULL;
    json_t *report = json_object(arena), *all = json_set(arena, report, "differences", json_array(arena)),
           *steps = json_set(arena, report, "steps", json_array(arena));
    if (first)
        qsort(comparing->found.items, count, sizeof *first, in_order);
    for (size_t i = 0; first && i < count && i < COMPARE_MAX_DIFFERENCES; i++) {
        /* The files are as the runs left them, so after any step that only the second has. */
        if (i > 0 && first[i].place == IN_FILES && first[i - 1].seq > first[i].seq)
            json_set(arena, first[i].told, "seq",
                     json_int(arena, (int64_t)(comparing->found.items[i].seq = first[i - 1].seq)));
        json_push(arena, all, first[i].told);
    }
    for (size_t side = 0; side < 2; side++)
        json_push(arena, steps, json_int(arena, (int64_t)comparing->runs[side].replay->steps.count));
    json_set(arena, report, "more", json_int(arena, (int64_t)(count - all->count)));
    json_set(arena, report, "noise", json_int(arena, comparing->noise));
    json_set(arena, report, "files_compared", json_bool(arena, files_compared));
    json_set(arena, report, "fork", fork);
    json_set(arena, report, "same_steps",
             json_int(arena, (int64_t)(first && first->place != IN_FILES ? first->seq - 1 : same)));
    json_set(arena, report, "difference", first ? as_released(arena, first) : NULL);
    return json_copy(comparing->arena, report);
}

/* {side, from} if one run is a fork of the other, else NULL. */
static json_t *find_fork(comparing_t *comparing)
{
    arena_t *arena = &comparing->kept;
    for (size_t side = 0; side < 2; side++) {
        run_events_t *fork = &comparing->runs[side], *parent = &comparing->runs[1 - side];
        const json_t *named = json_get(conversation_index(fork->replay->tape), "parent");
        const json_t *head = json_get(named, "head");
        int64_t live_at = json_as_int(json_get(named, "live_at"), 0), served = 0;
        if (!head || !json_equal(head, json_get(conversation_index(parent->replay->tape), "head")))
            continue;
        for (size_t seq = 1; seq <= fork->replay->steps.count; seq++)
            served += json_get(step_at(fork->replay, seq)->step.entry, "replayed") != NULL;
        fork->is_fork = true;
        parent->spliced_at = live_at > 0 ? (size_t)live_at : 0;
        if (live_at > 0 && (size_t)live_at <= parent->replay->steps.count) {
            const tape_step_t *live = &step_at(parent->replay, (size_t)live_at)->step;
            fork->parents_items = live->list ? json_count(json_get(json_get(live->request, "body"), live->list)) : 0;
        }
        parent->from = (size_t)(live_at > 0 ? live_at : served + 1);
        json_t *found = json_object(arena);
        json_set(arena, found, "side", json_int(arena, (int64_t)side));
        json_set(arena, found, "from", json_int(arena, (int64_t)parent->from));
        return found;
    }
    return NULL;
}

static json_t *compare(comparing_t *comparing, const tape_named_t tapes[2])
{
    attempt_t *attempt = &comparing->attempt;
    run_events_t *runs = comparing->runs;
    for (size_t side = 0; side < 2; side++) {
        if (!(runs[side].replay = replay_open_to_read(tapes[side].folder, attempt->today->bundle, attempt->err))) {
            err_prepend(attempt->err, attempt->err->kind == ERR_BROKEN ? "%s is broken" : "%s", tapes[side].name);
            return NULL;
        }
    }
    /* Both must be read by the same rules, or equal requests would not look alike. */
    runs[0].replay->foreign = runs[1].replay->foreign |= runs[0].replay->foreign;
    runs[0].replay->harness = runs[1].replay->harness = runs[runs[0].replay->harness ? 0 : 1].replay->harness;
    attempt->replay = runs[0].replay;
    attempt->other = runs[1].replay;
    json_t *fork = find_fork(comparing);
    bool files_compared;
    return events_read(&runs[0], attempt->today, attempt->err) && events_read(&runs[1], attempt->today, attempt->err) &&
                   compare_events(comparing) && compare_files(comparing, fork != NULL, &files_compared)
               ? make_report(comparing, fork, files_compared)
               : NULL;
}

json_t *tape_compare(arena_t *arena, rules_bundle_t *bundle, const scrub_redactor_t *redactor,
                     const tape_named_t tapes[2], err_t *err)
{
    arena_t scratch = {0};
    replay_today_t today = {bundle, redactor, .arena = &scratch};
    comparing_t comparing = {arena, .attempt = {.arena = &scratch, .today = &today, .err = err}};
    json_t *report = compare(&comparing, tapes);
    events_close(&comparing.runs[0]);
    events_close(&comparing.runs[1]);
    map_free(&comparing.seen);
    arena_free(&comparing.kept);
    arena_free(&scratch);
    return report;
}
