#include "replay/events.h"

#include "normalize/restore.h"
#include "replay/judge.h"
#include "view/diff.h"

static str_t bytes_of(const tape_id_t *id)
{
    return (str_t){(const char *)id, sizeof *id};
}

static tape_id_t key_of(arena_t *arena, event_kind_t kind, const json_t *value)
{
    return tape_id_of(
        without_numbers(arena, str_of(arena_printf(arena, "%d%s", kind, json_text(arena, value).ptr)), NULL));
}

static void add_call(arena_t *arena, json_t *calls, const json_t *part)
{
    json_t *call = json_push(arena, calls, json_object(arena));
    json_set(arena, call, "name", json_get(part, "name"));
    json_set(arena, call, "input", json_get(part, "input"));
}

static void drop_numbers(void *arena, str_t *text, const json_t *owner)
{
    if (owner)
        *text = without_numbers(arena, *text, NULL);
}

/* What was said, and not how it was cut into events or what it cost. */
static bool add_answer(run_events_t *run, attempt_t *attempt, const side_t *side, thread_t *thread)
{
    arena_t *arena = attempt->arena;
    size_t seq = side->step->step.seq;
    const json_t *entry = tape_read_entry(arena, run->replay->folder, seq, attempt->err),
                 *resp = json_get(entry, "resp");
    if (!entry)
        return false;
    json_t *answer = json_object(arena), *calls = json_array(arena);
    json_t *parts =
        json_copy(arena, json_get(conversation_read_answer(run->replay->today, side->api, arena, resp), "parts"));
    tape_visit_strings(parts, drop_numbers, arena);
    for (size_t i = 0; i < json_count(parts); i++) {
        json_set(arena, json_at(parts, i), "id", NULL);
        if (part_is_agents_call(json_at(parts, i)))
            add_call(arena, calls, json_at(parts, i));
    }
    json_set(arena, answer, "status", json_get(resp, "status"));
    json_set(arena, answer, "truncated", json_bool(arena, json_is(json_get(resp, "truncated"), JSON_TRUE)));
    json_set(arena, answer, "parts", parts);
    LIST_PUSH(&run->arena, &thread->events,
              (event_t){EVENT_ANSWER, seq, .answer = json_copy(&run->arena, answer),
                        .calls = json_copy(&run->arena, calls),
                        .key = key_of(arena, EVENT_ANSWER, calls->count > 0 ? calls : answer)});
    return true;
}

/* Whether the item only hands back what the model said at that step, which was compared as its answer. */
static bool is_echo(const run_events_t *run, arena_t *arena, const side_t *side, const piece_t *piece, size_t seq)
{
    const json_t *item = conversation_read_item(run->replay->today, side->api, arena, piece->value),
                 *parts = json_get(item, "parts"), *said = strands_answer(&run->strands, seq);
    str_t text = without_numbers(arena, json_as_str(json_get(said, "text")), NULL);
    bool echoes = item_is_the_models(item);
    for (size_t i = 0; echoes && i < json_count(parts); i++) {
        const json_t *part = json_at(parts, i);
        str_t own = str_trim(without_numbers(arena, json_as_str(json_get(part, "text")), NULL));
        if (part_is_agents_call(part))
            echoes = json_count(json_get(said, "calls")) > 0;
        else if (str_is(json_as_str(json_get(part, "type")), "text"))
            echoes = own.len == 0 || str_contains(text, own);
    }
    return echoes;
}

/* Results are known by their calls, so that two outputs of one command are compared however they differ. */
static void add_item(run_events_t *run, arena_t *arena, const side_t *side, size_t item, thread_t *thread)
{
    const loose_t *loose = side->items.items[item].loose;
    json_t *calls = json_array(arena);
    for (size_t i = 0; i < json_count(loose->results); i++)
        add_call(arena, calls, call_of_result(arena, side, item, loose->results, i));
    LIST_PUSH(&run->arena, &thread->events,
              (event_t){loose->results ? EVENT_RESULTS : EVENT_PROMPT, side->step->step.seq, item,
                        .key = loose->results ? key_of(arena, EVENT_RESULTS, calls) : loose->forms[FORM_WHOLE].id});
}

static str_list_t forms_of(arena_t *arena, const pieces_t *items)
{
    str_list_t forms = {0};
    for (size_t i = 0; i < items->count; i++)
        LIST_PUSH(arena, &forms, bytes_of(&items->items[i].loose->forms[FORM_WHOLE].id));
    return forms;
}

/* An agent may rewrite its past, so what is new is found against the strand's previous request, and not by a count. */
static void add_new_items(run_events_t *run, arena_t *arena, const side_t *side, size_t taken, thread_t *thread)
{
    str_list_t before = forms_of(arena, &thread->previous), now = forms_of(arena, &side->items);
    diff_lines_t lines = diff_lists(arena, &before, &now);
    for (size_t i = 0; i < lines.count; i++) {
        const piece_t *piece = lines.items[i].op == DIFF_ADDED ? &side->items.items[lines.items[i].got_at] : NULL;
        if (piece && piece->index >= taken && !(thread->latest > 0 && is_echo(run, arena, side, piece, thread->latest)))
            add_item(run, arena, side, lines.items[i].got_at, thread);
    }
}

static tape_id_t opening_key(const run_events_t *run, arena_t *arena, const side_t *side)
{
    size_t count =
        opening_of(run->replay->today, side->api, arena, strands_items(&run->strands, side->step->step.seq)).count;
    buf_t forms = {0};
    for (size_t i = 0; i < side->items.count && side->items.items[i].index < count; i++)
        buf_add(&forms, bytes_of(&side->items.items[i].loose->forms[FORM_WHOLE].id));
    return tape_id_of(buf_finish(&forms, arena));
}

static bool read_step(run_events_t *run, attempt_t *attempt, const step_t *step, thread_t *thread)
{
    size_t seq = step->step.seq;
    const json_t *entry = step->step.entry;
    side_t side;
    if (!side_of_step(attempt, step, &side))
        return false;
    if (thread->latest == 0)
        thread->opening = opening_key(run, attempt->arena, &side);
    bool is_shared = seq < run->from || (run->is_fork && json_get(entry, "replayed"));
    size_t taken = run->is_fork ? (size_t)json_as_int(json_get(stop_of_entry(entry), "items"), 0) : 0;
    taken -= taken > 0 && taken == run->parents_items + 1;
    if (!is_shared)
        add_new_items(run, attempt->arena, &side, seq == run->spliced_at ? SIZE_MAX : taken, thread);
    thread->latest = seq;
    thread->previous.count = 0;
    for (size_t i = 0; i < side.items.count; i++)
        LIST_PUSH(&run->arena, &thread->previous, side.items.items[i]);
    return is_shared || add_answer(run, attempt, &side, thread);
}

static void find_strands(run_events_t *run)
{
    replay_t *replay = run->replay;
    run->strands = (strands_t){&run->arena, replay->today, replay->folder, .index = conversation_index(replay->tape)};
    for (size_t i = 0; i < replay->steps.count; i++) {
        /* A replay undoes a fork's --model and --say. Here they are what the reader wants to see. */
        json_t *as_sent = json_get(replay->steps.items[i].step.entry, "as_sent");
        if (json_is(as_sent, JSON_OBJECT)) {
            json_set(&replay->arena, as_sent, "fields", NULL);
            json_set(&replay->arena, as_sent, "without", NULL);
        }
        strands_add(&run->strands, &replay->steps.items[i].step);
    }
    strands_join(&run->strands);
}

bool events_read(run_events_t *run, const replay_today_t *today, err_t *err)
{
    arena_t scratch = {0};
    attempt_t attempt = {.replay = run->replay, .arena = &scratch, .today = today, .err = err};
    find_strands(run);
    run->threads = ARENA_ARRAY(&run->arena, thread_t, run->strands.all.count + 1);
    thread_t **by_first = ARENA_ARRAY(&run->arena, thread_t *, run->replay->steps.count + 1);
    for (size_t i = 0; i < run->strands.all.count; i++) {
        run->threads[i].strand = run->strands.all.items[i];
        by_first[run->threads[i].strand->first] = &run->threads[i];
    }
    bool ok = true;
    for (size_t seq = 1; ok && seq <= run->replay->steps.count; seq++, arena_reset(&scratch))
        ok = read_step(run, &attempt, step_at(run->replay, seq),
                       by_first[strands_step(&run->strands, seq)->strand->first]);
    arena_free(&scratch);
    return ok;
}

void events_close(run_events_t *run)
{
    replay_close(run->replay);
    arena_free(&run->arena);
}

/* ---- Aligning ---- */

typedef struct {
    arena_t *arena;
    const thread_t *threads[2];
    size_t next[2]; /* the first event of each that has no pair yet */
    size_t end;     /* the step after the first run's last */
    event_pairs_t pairs;
} aligning_t;

static void take(aligning_t *aligning, diff_op_t op)
{
    const thread_t *first = aligning->threads[0];
    size_t at = aligning->next[0];
    event_pair_t pair = {.seq = at < first->events.count ? first->events.items[at].seq
                                : first->strand          ? first->strand->last + 1
                                                         : aligning->end};
    if (op != DIFF_ADDED)
        pair.events[0] = &first->events.items[aligning->next[0]++];
    if (op != DIFF_REMOVED)
        pair.events[1] = &aligning->threads[1]->events.items[aligning->next[1]++];
    if (!first->strand && pair.events[1] && pair.events[1]->seq < pair.seq)
        pair.seq = pair.events[1]->seq;
    LIST_PUSH(aligning->arena, &aligning->pairs, pair);
}

/* Between two events that correspond by their keys, those of one kind are paired in order. An answer that calls tools
 * is of another kind than one that does not, unless nothing else is left to stand beside it. */
static void take_changed(aligning_t *aligning, const size_t ends[2])
{
    static const char *const kinds[] = {"prompt", "results", "answer"};
    str_list_t lists[2] = {0};
    size_t answers[2] = {0};
    for (size_t side = 0; side < 2; side++) {
        for (size_t i = aligning->next[side]; i < ends[side]; i++)
            answers[side] += aligning->threads[side]->events.items[i].kind == EVENT_ANSWER;
    }
    for (size_t side = 0; side < 2; side++) {
        for (size_t i = aligning->next[side]; i < ends[side]; i++) {
            const event_t *event = &aligning->threads[side]->events.items[i];
            bool calls = answers[0] != answers[1] && json_count(event->calls) > 0;
            LIST_PUSH(aligning->arena, &lists[side], str_of(calls ? "calls" : kinds[event->kind]));
        }
    }
    diff_lines_t lines = diff_lists(aligning->arena, &lists[0], &lists[1]);
    for (size_t i = 0; i < lines.count; i++)
        take(aligning, lines.items[i].op);
}

/* Each call's tool, with the first word of its command or else its file. */
static str_t outline_of(arena_t *arena, const event_t *answer)
{
    const json_t *parts = json_get(answer->answer, "parts");
    buf_t outline = {0};
    for (size_t i = 0; i < json_count(parts); i++) {
        const json_t *part = json_at(parts, i);
        str_t command = str_trim(json_as_str(json_get(part, "command"))), subject = json_as_str(json_get(part, "file"));
        if (command.len > 0)
            str_split(&command, ' ', &subject);
        if (part_is_agents_call(part))
            buf_printf(&outline, "%.*s %.*s\n", STR_FMT(json_as_str(json_get(part, "name"))), STR_FMT(subject));
    }
    return buf_finish(&outline, arena);
}

/* Where one run has more steps than the other, order would pair a changed call with an extra one before it. So answers
 * with the same outline are paired first. */
static void take_unmatched(aligning_t *aligning, const size_t ends[2])
{
    str_list_t outlines[2] = {0};
    LIST(size_t) places[2] = {0};
    for (size_t side = 0; side < 2; side++) {
        for (size_t i = aligning->next[side]; i < ends[side]; i++) {
            const event_t *event = &aligning->threads[side]->events.items[i];
            if (json_count(event->calls) == 0)
                continue;
            LIST_PUSH(aligning->arena, &outlines[side], outline_of(aligning->arena, event));
            LIST_PUSH(aligning->arena, &places[side], i);
        }
    }
    diff_lines_t lines = {0};
    if (places[0].count > 0 && places[1].count > 0 && places[0].count != places[1].count)
        lines = diff_lists(aligning->arena, &outlines[0], &outlines[1]);
    for (size_t i = 0; i < lines.count; i++) {
        const diff_line_t *line = &lines.items[i];
        if (line->op != DIFF_SAME)
            continue;
        take_changed(aligning, (size_t[]){places[0].items[line->want_at], places[1].items[line->got_at]});
        take(aligning, DIFF_SAME);
    }
    take_changed(aligning, ends);
}

static void align_threads(aligning_t *aligning, const thread_t *first, const thread_t *second)
{
    static const thread_t none;
    str_list_t keys[2] = {0};
    aligning->threads[0] = first ? first : &none;
    aligning->threads[1] = second ? second : &none;
    for (size_t side = 0; side < 2; side++) {
        aligning->next[side] = 0;
        for (size_t i = 0; i < aligning->threads[side]->events.count; i++)
            LIST_PUSH(aligning->arena, &keys[side], bytes_of(&aligning->threads[side]->events.items[i].key));
    }
    diff_lines_t lines = diff_lists(aligning->arena, &keys[0], &keys[1]);
    for (size_t i = 0; i < lines.count; i++) {
        size_t at[] = {lines.items[i].want_at, lines.items[i].got_at};
        if (lines.items[i].op != DIFF_SAME)
            continue;
        if (at[0] > aligning->next[0] || at[1] > aligning->next[1])
            take_unmatched(aligning, at);
        take(aligning, DIFF_SAME);
    }
    take_unmatched(aligning, (size_t[]){keys[0].count, keys[1].count});
}

static str_t likeness_of(const thread_t *thread, bool by_opening)
{
    const strand_t *strand = thread->strand;
    return by_opening ? bytes_of(&thread->opening)
                      : str_of(strand->is_side      ? "side"
                               : strand->started_by ? "sub"
                                                    : "own");
}

typedef struct {
    LIST(size_t) places;
    size_t taken;
} waiting_t;

/* Gives each thread of the first run that has no partner the earliest free one of the second that is like it. */
static void find_partners(arena_t *arena, const run_events_t runs[2], bool by_opening, const thread_t **partners,
                          bool *is_taken)
{
    map_t waiting = {0};
    for (size_t i = 0; i < runs[1].strands.all.count; i++) {
        str_t key = likeness_of(&runs[1].threads[i], by_opening);
        waiting_t *line = map_get(&waiting, key);
        if (!line)
            map_put(&waiting, key, line = ARENA_NEW(arena, waiting_t));
        if (!is_taken[i] && runs[1].threads[i].events.count > 0)
            LIST_PUSH(arena, &line->places, i);
    }
    for (size_t i = 0; i < runs[0].strands.all.count; i++) {
        waiting_t *line = map_get(&waiting, likeness_of(&runs[0].threads[i], by_opening));
        if (partners[i] || runs[0].threads[i].events.count == 0 || !line || line->taken == line->places.count)
            continue;
        size_t place = line->places.items[line->taken++];
        partners[i] = &runs[1].threads[place];
        is_taken[place] = true;
    }
    map_free(&waiting);
}

event_pairs_t events_align(arena_t *arena, const run_events_t runs[2])
{
    aligning_t aligning = {arena, .end = runs[0].replay->steps.count + 1};
    const thread_t **partners = ARENA_ARRAY(arena, const thread_t *, runs[0].strands.all.count + 1);
    bool *is_taken = ARENA_ARRAY(arena, bool, runs[1].strands.all.count + 1);
    find_partners(arena, runs, true, partners, is_taken);
    find_partners(arena, runs, false, partners, is_taken);
    for (size_t i = 0; i < runs[0].strands.all.count; i++)
        align_threads(&aligning, &runs[0].threads[i], partners[i]);
    for (size_t i = 0; i < runs[1].strands.all.count; i++) {
        if (!is_taken[i])
            align_threads(&aligning, NULL, &runs[1].threads[i]);
    }
    return aligning.pairs;
}
