#include "replay/compare.h"

#include "base/fs.h"
#include "base/utf8.h"
#include "json/path.h"
#include "replay/events.h"
#include "replay/judge.h"
#include "tree/tree.h"
#include "view/diff.h"

#include <stdlib.h>

#define MAX_CHANGES 10        /* places in one item, field or answer */
#define MAX_CHANGED_LINES 200 /* of one place, on each side */
#define MAX_SHOWN_FILES 100   /* later ones are only named */
#define CONTEXT_LINES 3

/* The order of one step's differences. */
typedef enum {
    IN_REQUEST,
    IN_ANSWER,
    IN_FILES,
} place_t;

typedef struct {
    size_t seq, number;
    place_t place;
    bool at_end; /* it is a step that comes after all of the other run's */
    json_t *told;
} found_t;

typedef struct {
    arena_t *arena; /* of the report */
    arena_t kept;
    run_events_t runs[2];
    attempt_t attempt; /* its `got` is the second run's side, and its arena lasts for one pair */
    side_t want;
    const event_pair_t *pair;
    bool calls_differ; /* at the latest answer, so that their results are bound to */
    map_t seen;        /* what later requests repeat, and is told once */
    LIST(found_t) found;
    int64_t noise;
} comparing_t;

static bool is_first_time(comparing_t *comparing, str_t what)
{
    tape_id_t id = tape_id_of(what);
    str_t key = {(const char *)&id, sizeof id};
    if (map_get(&comparing->seen, key))
        return false;
    map_put(&comparing->seen, arena_str(&comparing->kept, key), comparing);
    return true;
}

static json_t *add_difference(comparing_t *comparing, place_t place, const char *kind, const char *detail)
{
    arena_t *arena = &comparing->kept;
    const event_pair_t *pair = comparing->pair;
    json_t *told = explain_new(arena, pair->seq, kind, detail);
    json_set(arena, told, "other_seq", pair->events[1] ? json_int(arena, (int64_t)pair->events[1]->seq) : NULL);
    json_set(arena, told, "only_in", !pair->events[0] != !pair->events[1] ? json_int(arena, !pair->events[0]) : NULL);
    json_set(arena, told, "changes", json_array(arena));
    LIST_PUSH(arena, &comparing->found, (found_t){pair->seq, comparing->found.count, place, .told = told});
    return told;
}

static void add_change(comparing_t *comparing, json_t *told, str_t pointer, diff_lines_t lines)
{
    arena_t *arena = &comparing->kept;
    const json_t *place = diff_place_json(comparing->attempt.arena, pointer, &lines, CONTEXT_LINES, MAX_CHANGED_LINES);
    json_push(arena, json_get(told, "changes"), json_copy(arena, place));
}

static void add_texts(comparing_t *comparing, json_t *told, str_t pointer, str_t want, str_t got)
{
    arena_t *scratch = comparing->attempt.arena;
    json_t *excerpts = json_object(scratch);
    explain_texts(scratch, excerpts, want, got);
    json_set(&comparing->kept, told, "want", json_copy(&comparing->kept, json_get(excerpts, "want")));
    json_set(&comparing->kept, told, "got", json_copy(&comparing->kept, json_get(excerpts, "got")));
    if ((!want.ptr || str_ends(want, STR("\n"))) && (!got.ptr || str_ends(got, STR("\n")))) {
        want.len -= want.len > 0;
        got.len -= got.len > 0;
    }
    add_change(comparing, told, pointer,
               diff_texts(scratch, explain_lines(scratch, told, want), explain_lines(scratch, told, got)));
}

static void add_changes(comparing_t *comparing, json_t *told, str_t within, diff_changes_t changes)
{
    arena_t *scratch = comparing->attempt.arena;
    for (size_t i = 0; i < changes.count; i++) {
        const diff_change_t *change = &changes.items[i];
        str_t pointer = str_of(arena_printf(scratch, "%.*s%.*s", STR_FMT(within), STR_FMT(change->pointer)));
        bool is_first = json_count(json_get(told, "changes")) == 0;
        if (is_first && json_is(change->want, JSON_STRING) && json_is(change->got, JSON_STRING))
            add_texts(comparing, told, pointer, change->want->text, change->got->text);
        else
            add_change(comparing, told, pointer, diff_change_lines(scratch, change));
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
    add_change(comparing, told, pointer,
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
            json_t *told = add_difference(comparing, IN_REQUEST, "model", "the request differs");
            mark_doubtful(comparing, told, one);
            add_texts(comparing, told, pointer, json_as_str(json_get(one, "want")), json_as_str(json_get(one, "got")));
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
    json_t *told =
        add_difference(comparing, IN_REQUEST, "model",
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
    add_changes(comparing, add_difference(comparing, IN_REQUEST, "model", detail), pointer, changes);
}

static void tell_results(comparing_t *comparing, size_t item, const verdict_t *verdict, str_t pointer)
{
    attempt_t *attempt = &comparing->attempt;
    for (size_t i = 0; i < verdict->results.count; i++) {
        if (verdict->results.items[i].forgiven && !verdict->results.items[i].doubt)
            continue;
        result_verdict_t result = explain_with_texts(attempt, &comparing->want, item, i, verdict->results.items[i]);
        str_t tool = utf8_prefix(json_as_str(json_get(result.call, "name")), 80);
        json_t *told = add_difference(
            comparing, IN_REQUEST, "tool",
            arena_printf(attempt->arena, "the output of %.*s differs", STR_FMT(tool.len > 0 ? tool : STR("a tool"))));
        explain_call(&comparing->kept, told, result.call);
        if (result.forgiven)
            mark_doubtful(comparing, told, result.doubt);
        add_texts(comparing, told, pointer, result.want, result.got);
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
        add_texts(comparing, add_difference(comparing, IN_REQUEST, "model", "the provider differs"), STR("/provider"),
                  want, got);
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

/* The first call of `event` that `other` (may be NULL) does not make at the same place. */
static const json_t *differing_call(const event_t *event, const event_t *other)
{
    if (!event)
        return NULL;
    const json_t *parts = json_get(event->answer, "parts");
    for (size_t i = 0, nth = 0; i < json_count(parts); i++) {
        if (!part_is_agents_call(json_at(parts, i)))
            continue;
        const json_t *theirs = other ? json_at(other->calls, nth) : NULL;
        if (!theirs || !json_equal(json_at(event->calls, nth), theirs))
            return json_at(parts, i);
        nth++;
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
    json_t *told = add_difference(comparing, IN_ANSWER, "step", "a step is in only one run");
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
    const json_t *call = differing_call(events[0], events[1]);
    call = call ? call : differing_call(events[1], events[0]);
    comparing->calls_differ = call != NULL;
    if (!events[0] || !events[1]) {
        tell_lone_step(comparing, !events[0], call);
        return true;
    }
    compare_providers(comparing);
    if (!compare_fields(comparing))
        return false;
    json_t *want = answer_of(scratch, events[0]), *got = answer_of(scratch, events[1]);
    if (diff_values(scratch, want, got, 1).count == 0)
        return true;
    json_t *told = add_difference(comparing, IN_ANSWER, call ? "call" : "answer",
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

static bool compare_events(comparing_t *comparing)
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

/* ---- Files ---- */

typedef struct {
    const char *folder; /* NULL if the tape came without its tree */
    const char *start, *end;
} ends_t;

static ends_t ends_of(arena_t *arena, const replay_t *replay)
{
    const char *folder = fs_join(arena, fs_parent(arena, replay->folder), TREE_FOLDER);
    const json_t *start = tree_read_start(arena, folder, &(err_t){0});
    ends_t ends = {start ? folder : NULL, tree_snapshot_named(arena, start, false).files,
                   tree_snapshot_named(arena, conversation_index(replay->tape), true).files};
    for (size_t seq = replay->steps.count; !ends.end && seq > 0; seq--)
        ends.end = tree_snapshot_named(arena, step_at(replay, seq)->step.entry, false).files;
    return ends;
}

static bool redacted(comparing_t *comparing, str_t text, str_t *safe)
{
    attempt_t *attempt = &comparing->attempt;
    *safe = STR_NONE;
    return !text.ptr || scrub_redact(attempt->today->redactor, attempt->arena, utf8_repair(attempt->arena, text), safe,
                                     attempt->err);
}

static bool tell_file(comparing_t *comparing, const ends_t ends[2], str_t file, bool from_start, bool with_text)
{
    arena_t *scratch = comparing->attempt.arena, *kept = &comparing->kept;
    str_t name, texts[2] = {0};
    for (size_t side = 0; with_text && side < 2; side++) {
        if (!redacted(comparing, tree_file_text(scratch, ends[side].folder, ends[side].end, file.ptr), &texts[side]))
            return false;
    }
    if (!redacted(comparing, file, &name))
        return false;
    const char *how = !with_text                       ? "differs"
                      : !texts[0].ptr || !texts[1].ptr ? "is in only one run"
                      : str_eq(texts[0], texts[1])     ? "differs in its mode, or in bytes that are not shown"
                                                       : "differs";
    json_t *told = add_difference(comparing, IN_FILES, "tree",
                                  arena_printf(scratch, "the file %.*s %s%s", STR_FMT(name), how,
                                               from_start ? ", as it did when the runs began" : ""));
    json_set(kept, told, "file", json_string(kept, name));
    json_set(kept, told, "from_start", json_bool(kept, from_start));
    json_set(kept, told, "only_in", !texts[0].ptr != !texts[1].ptr ? json_int(kept, !texts[0].ptr) : NULL);
    if (with_text)
        add_texts(comparing, told, name, texts[0], texts[1]);
    return true;
}

/* As in a replay they come last, since the output of a tool that read a changed file says more than the file does. */
static bool compare_files(comparing_t *comparing, bool is_fork, bool *compared)
{
    arena_t *kept = &comparing->kept;
    const ends_t ends[] = {ends_of(kept, comparing->runs[0].replay), ends_of(kept, comparing->runs[1].replay)};
    str_list_t files = {0}, at_start = {0};
    event_pair_t *last = ARENA_NEW(kept, event_pair_t);
    last->seq = comparing->runs[0].replay->steps.count;
    comparing->pair = last;
    *compared = ends[0].end && ends[1].end;
    if (!*compared || strcmp(ends[0].end, ends[1].end) == 0)
        return true;
    if (!ends[0].folder || !ends[1].folder) {
        json_t *told = add_difference(comparing, IN_FILES, "tree",
                                      "the files differ; a tape came without its tree, so none can be named");
        json_set(kept, told, "doubtful", json_bool(kept, true));
        json_set(kept, told, "rule", json_cstr(kept, "tree-digest"));
        return true;
    }
    bool ok = tree_differing_files(kept, ends[0].folder, ends[0].end, ends[1].folder, ends[1].end, &files,
                                   comparing->attempt.err) &&
              (is_fork || !ends[0].start || !ends[1].start ||
               tree_differing_files(kept, ends[0].folder, ends[0].start, ends[1].folder, ends[1].start, &at_start,
                                    comparing->attempt.err));
    for (size_t i = 0, early = 0; ok && i < files.count; i++, arena_reset(comparing->attempt.arena)) {
        while (early < at_start.count && str_compare(at_start.items[early], files.items[i]) < 0)
            early++;
        ok = tell_file(comparing, ends, files.items[i],
                       early < at_start.count && str_eq(at_start.items[early], files.items[i]), i < MAX_SHOWN_FILES);
    }
    return ok;
}

/* ---- The report ---- */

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
