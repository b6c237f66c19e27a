/* How the requests and answers of two runs differ. */
#include "base/utf8.h"
#include "json/path.h"
#include "replay/comparing.h"

#define MAX_CHANGES 10 /* places in one item, field or answer */

static bool is_first_time(comparing_t *comparing, str_t what)
{
    tape_id_t id = tape_id_of(what);
    str_t key = {(const char *)&id, sizeof id};
    if (map_get(&comparing->seen, key))
        return false;
    map_put(&comparing->seen, arena_str(&comparing->kept, key), comparing);
    return true;
}

static void add_changes(comparing_t *comparing, json_t *told, str_t within, diff_changes_t changes)
{
    arena_t *scratch = comparing->attempt.arena;
    for (size_t i = 0; i < changes.count; i++) {
        const diff_change_t *change = &changes.items[i];
        str_t pointer = str_of(arena_printf(scratch, "%.*s%.*s", STR_FMT(within), STR_FMT(change->pointer)));
        bool is_first = json_count(json_get(told, "changes")) == 0;
        if (is_first && json_is(change->want, JSON_STRING) && json_is(change->got, JSON_STRING))
            compare_add_texts(comparing, told, pointer, change->want->text, change->got->text);
        else
            compare_add_change(comparing, told, pointer, diff_change_lines(scratch, change));
    }
}

static void mark_doubtful(comparing_t *comparing, json_t *told, const json_t *doubt)
{
    arena_t *arena = &comparing->kept;
    json_set(arena, told, "doubtful", json_bool(arena, true));
    json_set(arena, told, "rule", json_copy(arena, json_get(doubt, "rule")));
}

/* A part that only one run has, as a reader would say it: its command, its tool and input, its text, or its JSON. */
static void add_lone_part(comparing_t *comparing, json_t *told, size_t side, str_t pointer, const json_t *part)
{
    arena_t *scratch = comparing->attempt.arena;
    const json_t *said = json_get(part, json_get(part, "command") ? "command"
                                        : json_get(part, "input") ? "input"
                                                                  : "text");
    str_t text = json_is(said, JSON_STRING) ? said->text : json_text(scratch, said ? said : part);
    if (said && said == json_get(part, "input"))
        text = str_of(arena_printf(scratch, "%.*s %.*s", STR_FMT(json_as_str(json_get(part, "name"))), STR_FMT(text)));
    compare_add_change(comparing, told, pointer,
                       side == 0 ? diff_texts(scratch, text, STR_NONE) : diff_texts(scratch, STR_NONE, text));
}

/* ---- Requests ---- */

static str_t pointer_of(arena_t *arena, const piece_t *piece, bool is_item)
{
    buf_t pointer = {0};
    if (str_starts(piece->key, STR("/")))
        return piece->key;
    buf_add(&pointer, STR("/body"));
    json_pointer_add_key(&pointer, piece->key);
    if (is_item)
        json_pointer_add_index(&pointer, piece->index);
    return buf_finish(&pointer, arena);
}

/* Of what the rules forgave. A doubt in a tool's output is told with that output. */
static void note_forgiven(comparing_t *comparing, const json_t *differences, str_t pointer)
{
    for (size_t i = 0; i < json_count(differences); i++) {
        const json_t *one = json_at(differences, i);
        bool in_output = json_get(one, "tool") != NULL;
        if (!in_output && !is_first_time(comparing, json_text(comparing->attempt.arena, one)))
            continue;
        if (!json_is(json_get(one, "doubtful"), JSON_TRUE)) {
            comparing->noise++;
        } else if (!in_output) {
            json_t *told = compare_add_difference(comparing, IN_REQUEST, "model", "the request differs");
            mark_doubtful(comparing, told, one);
            compare_add_texts(comparing, told, pointer, json_as_str(json_get(one, "want")),
                              json_as_str(json_get(one, "got")));
        }
    }
}

/* False if the message has no role or no parts, so that only its JSON can show it. */
static bool tell_lone_message(comparing_t *comparing, size_t side, str_t pointer, const json_t *message)
{
    attempt_t *attempt = &comparing->attempt;
    const rules_api_t *api = side == 0 ? comparing->want.api : attempt->got.api;
    const json_t *item = conversation_read_item(attempt->replay->today, api, attempt->arena, message),
                 *parts = json_get(item, "parts");
    str_t role = utf8_prefix(json_as_str(json_get(item, "role")), 80);
    if (role.len == 0 || json_count(parts) == 0)
        return false;
    json_t *told = compare_add_difference(
        comparing, IN_REQUEST, "model",
        arena_printf(attempt->arena, "a message from the %.*s is in only one run", STR_FMT(role)));
    for (size_t i = 0; i < json_count(parts) && i < MAX_CHANGES; i++)
        add_lone_part(comparing, told, side, pointer, json_at(parts, i));
    return true;
}

/* Outside any tool's output. Either may be NULL. */
static void tell_pieces(comparing_t *comparing, const piece_t *wanted, const piece_t *ours, bool is_item)
{
    attempt_t *attempt = &comparing->attempt;
    const piece_t *named = wanted ? wanted : ours;
    form_kind_t kind = wanted && ours ? FORM_WITHOUT_OUTPUTS : FORM_WHOLE;
    const json_t *want = explain_comparable(attempt, &comparing->want, wanted, is_item, kind),
                 *got = explain_comparable(attempt, &attempt->got, ours, is_item, kind);
    diff_changes_t changes = diff_values(attempt->arena, want, got, MAX_CHANGES);
    if (!named || changes.count == 0)
        return;
    str_t pointer = pointer_of(attempt->arena, named, is_item);
    if (is_item && !(wanted && ours) && tell_lone_message(comparing, !wanted, pointer, wanted ? want : got))
        return;
    str_t field = str_slice(utf8_prefix(named->key, 80), str_starts(named->key, STR("/")), SIZE_MAX);
    const char *detail = !is_item         ? arena_printf(attempt->arena, "the field %.*s differs", STR_FMT(field))
                         : wanted && ours ? "a message differs"
                                          : "a message is in only one run";
    add_changes(comparing, compare_add_difference(comparing, IN_REQUEST, "model", detail), pointer, changes);
}

static void tell_results(comparing_t *comparing, size_t item, const verdict_t *verdict, str_t pointer)
{
    attempt_t *attempt = &comparing->attempt;
    for (size_t i = 0; i < verdict->results.count; i++) {
        if (verdict->results.items[i].forgiven && !verdict->results.items[i].doubt)
            continue;
        result_verdict_t result = explain_with_texts(attempt, &comparing->want, item, i, verdict->results.items[i]);
        str_t tool = utf8_prefix(json_as_str(json_get(result.call, "name")), 80);
        json_t *told = compare_add_difference(
            comparing, IN_REQUEST, "tool",
            arena_printf(attempt->arena, "the output of %.*s differs", STR_FMT(tool.len > 0 ? tool : STR("a tool"))));
        explain_call(&comparing->kept, told, result.call);
        if (result.forgiven)
            mark_doubtful(comparing, told, result.doubt);
        compare_add_texts(comparing, told, pointer, result.want, result.got);
    }
}

/* The judge takes pieces that stand at the same place, so it gets a side that has `ours` there and nothing else. */
static bool judge_beside(comparing_t *comparing, size_t index, piece_t ours, bool is_item)
{
    attempt_t *attempt = &comparing->attempt;
    pieces_t *pieces = is_item ? &attempt->got.items : &attempt->got.fields, whole = *pieces;
    *pieces = (pieces_t){ARENA_ARRAY(attempt->arena, piece_t, index + 1), index + 1, index + 1};
    pieces->items[index] = ours;
    verdict_t *verdict = judge_pieces(attempt, &comparing->want, index, is_item);
    if (verdict && !verdict->is_listed) {
        const pieces_t *wanted = is_item ? &comparing->want.items : &comparing->want.fields;
        str_t pointer = pointer_of(attempt->arena, &wanted->items[index], is_item);
        tell_results(comparing, index, verdict, pointer);
        note_forgiven(comparing, verdict->differences, pointer);
        verdict->is_listed = !is_item;
    }
    *pieces = whole;
    return verdict != NULL;
}

static bool compare_items(comparing_t *comparing)
{
    const event_t *const *events = comparing->pair->events;
    const piece_t *wanted = events[0] ? &comparing->want.items.items[events[0]->item] : NULL,
                  *ours = events[1] ? &comparing->attempt.got.items.items[events[1]->item] : NULL;
    bool are_results = (wanted && wanted->loose->results) || (ours && ours->loose->results);
    bool have_one_shape = wanted && ours && json_count(wanted->loose->results) == json_count(ours->loose->results);
    if (are_results && !have_one_shape && comparing->calls_differ)
        return true;
    bool alike = have_one_shape && pieces_alike(wanted, ours, FORM_WITHOUT_OUTPUTS);
    if (have_one_shape && (alike || are_results) && !judge_beside(comparing, events[0]->item, *ours, true))
        return false;
    if (!alike && !(are_results && comparing->calls_differ))
        tell_pieces(comparing, wanted, ours, true);
    return true;
}

static const piece_t *field_named(const side_t *side, str_t key)
{
    for (size_t i = 0; i < side->fields.count; i++) {
        if (str_eq(side->fields.items[i].key, key))
            return &side->fields.items[i];
    }
    return NULL;
}

static void tell_field_once(comparing_t *comparing, str_t key, const piece_t *wanted, const piece_t *ours)
{
    tape_id_t none = {0}, ids[] = {tape_id_of(key), wanted ? wanted->loose->forms[FORM_WHOLE].id : none,
                                   ours ? ours->loose->forms[FORM_WHOLE].id : none};
    if (is_first_time(comparing, (str_t){(const char *)ids, sizeof ids}))
        tell_pieces(comparing, wanted, ours, false);
}

/* A step names its provider only in a run that may call several. */
static str_t provider_of(const comparing_t *comparing, size_t side)
{
    const replay_t *replay = comparing->runs[side].replay;
    const json_t *named = json_get(step_at(replay, comparing->pair->events[side]->seq)->step.entry, "provider");
    return json_as_str(named ? named : json_get(conversation_index(replay->tape), "provider"));
}

static void compare_providers(comparing_t *comparing)
{
    str_t want = provider_of(comparing, 0), got = provider_of(comparing, 1);
    if (!str_eq(want, got) &&
        is_first_time(comparing, str_of(arena_printf(comparing->attempt.arena, "provider %.*s %.*s", STR_FMT(want),
                                                     STR_FMT(got)))))
        compare_add_texts(comparing, compare_add_difference(comparing, IN_REQUEST, "model", "the provider differs"),
                          STR("/provider"), want, got);
}

static bool compare_fields(comparing_t *comparing)
{
    const side_t *want = &comparing->want, *got = &comparing->attempt.got;
    for (size_t i = 0; i < want->fields.count; i++) {
        const piece_t *wanted = &want->fields.items[i], *ours = field_named(got, wanted->key);
        if (!ours || !pieces_alike(wanted, ours, FORM_WHOLE))
            tell_field_once(comparing, wanted->key, wanted, ours);
        else if (!judge_beside(comparing, i, *ours, false))
            return false;
    }
    for (size_t i = 0; i < got->fields.count; i++) {
        if (!field_named(want, got->fields.items[i].key))
            tell_field_once(comparing, got->fields.items[i].key, NULL, &got->fields.items[i]);
    }
    note_forgiven(comparing, judge_dropped(&comparing->attempt, want), STR("/body"));
    return true;
}

/* ---- Answers ---- */

static const json_t *nth_call(const event_t *event, size_t nth)
{
    const json_t *parts = json_get(event->answer, "parts");
    for (size_t i = 0; i < json_count(parts); i++) {
        if (part_is_agents_call(json_at(parts, i)) && nth-- == 0)
            return json_at(parts, i);
    }
    return NULL;
}

/* The first call of the first answer that the second lacks, or else the other way round. Either may be NULL. */
static const json_t *differing_call(arena_t *arena, const event_t *const events[2])
{
    if (!events[0] || !events[1])
        return nth_call(events[0] ? events[0] : events[1], 0);
    diff_pairs_t pairs = diff_pair_by_kind(arena, events[0]->calls, events[1]->calls);
    for (size_t side = 0; side < 2; side++) {
        for (size_t i = 0; i < pairs.count; i++) {
            size_t nth = side == 0 ? pairs.items[i].want : pairs.items[i].got;
            if (!pairs.items[i].same && nth != DIFF_NONE)
                return nth_call(events[side], nth);
        }
    }
    return NULL;
}

/* A call's `command` and `file` only repeat its input. */
static json_t *answer_of(arena_t *arena, const event_t *event)
{
    json_t *answer = json_copy(arena, event->answer), *parts = json_get(answer, "parts");
    for (size_t i = 0; i < json_count(parts); i++) {
        json_set(arena, json_at(parts, i), "command", NULL);
        json_set(arena, json_at(parts, i), "file", NULL);
    }
    return answer;
}

static void tell_lone_step(comparing_t *comparing, size_t side, const json_t *call)
{
    arena_t *scratch = comparing->attempt.arena;
    const event_t *event = comparing->pair->events[side];
    json_t *told = compare_add_difference(comparing, IN_ANSWER, "step", "a step is in only one run");
    const json_t *answer = event->answer, *parts = json_get(answer, "parts");
    explain_call(&comparing->kept, told, call);
    if (json_as_int(json_get(answer, "status"), 0) / 100 != 2)
        json_set(&comparing->kept, told, "status", json_copy(&comparing->kept, json_get(answer, "status")));
    for (size_t i = 0; i < json_count(parts) && i < MAX_CHANGES; i++)
        add_lone_part(comparing, told, side, str_of(arena_printf(scratch, "/parts/%zu", i)), json_at(parts, i));
}

static size_t room_for_changes(const json_t *told)
{
    return MAX_CHANGES - json_count(json_get(told, "changes"));
}

/* Text before a call in only one answer is a part of its own, and the two calls are still compared with each other. */
static void add_part_changes(comparing_t *comparing, json_t *told, const json_t *want, const json_t *got)
{
    arena_t *scratch = comparing->attempt.arena;
    diff_pairs_t pairs = diff_pair_by_kind(scratch, want, got);
    for (size_t i = 0; i < pairs.count && room_for_changes(told) > 0; i++) {
        diff_pair_t pair = pairs.items[i];
        size_t side = pair.want == DIFF_NONE, place = side == 0 ? pair.want : pair.got;
        str_t pointer = str_of(arena_printf(scratch, "/parts/%zu", place));
        if (pair.want == DIFF_NONE || pair.got == DIFF_NONE)
            add_lone_part(comparing, told, side, pointer,
                          json_at(json_get(comparing->pair->events[side]->answer, "parts"), place));
        else if (!pair.same)
            add_changes(comparing, told, pointer,
                        diff_values(scratch, json_at(want, pair.want), json_at(got, pair.got), room_for_changes(told)));
    }
}

static bool compare_answers(comparing_t *comparing)
{
    arena_t *scratch = comparing->attempt.arena;
    const event_t *const *events = comparing->pair->events;
    const json_t *call = differing_call(scratch, events);
    comparing->calls_differ = call != NULL;
    if (!events[0] || !events[1]) {
        tell_lone_step(comparing, !events[0], call);
        return true;
    }
    compare_providers(comparing);
    if (!compare_fields(comparing))
        return false;
    json_t *want = answer_of(scratch, events[0]), *got = answer_of(scratch, events[1]);
    if (json_equal(want, got))
        return true;
    json_t *told = compare_add_difference(comparing, IN_ANSWER, call ? "call" : "answer",
                                          call ? "the tool calls differ" : "the answer differs");
    explain_call(&comparing->kept, told, call);
    add_part_changes(comparing, told, json_get(want, "parts"), json_get(got, "parts"));
    json_set(scratch, want, "parts", NULL);
    json_set(scratch, got, "parts", NULL);
    add_changes(comparing, told, STR(""), diff_values(scratch, want, got, room_for_changes(told)));
    return true;
}

static bool read_side(comparing_t *comparing, size_t side, side_t *read)
{
    const event_t *event = comparing->pair->events[side];
    attempt_t attempt = comparing->attempt;
    attempt.replay = comparing->runs[side].replay;
    *read = (side_t){0};
    return !event || side_of_step(&attempt, step_at(attempt.replay, event->seq), read);
}

bool compare_events(comparing_t *comparing)
{
    event_pairs_t pairs = events_align(&comparing->kept, comparing->runs);
    bool ok = true;
    for (size_t i = 0; ok && i < pairs.count; i++, arena_reset(comparing->attempt.arena)) {
        const event_pair_t *pair = comparing->pair = &pairs.items[i];
        const event_t *either = pair->events[0] ? pair->events[0] : pair->events[1];
        size_t listed = comparing->found.count;
        ok = read_side(comparing, 0, &comparing->want) && read_side(comparing, 1, &comparing->attempt.got) &&
             (either->kind == EVENT_ANSWER ? compare_answers(comparing) : compare_items(comparing));
        bool at_end = (!pair->events[0] || !pair->events[1]) &&
                      either->seq > comparing->runs[pair->events[0] ? 1 : 0].replay->steps.count;
        for (; listed < comparing->found.count; listed++)
            comparing->found.items[listed].at_end = at_end;
    }
    return ok;
}
