/* Saying how a request differs from the tape's, in the terms of whoever reads it. */
#include "base/utf8.h"
#include "json/path.h"
#include "replay/internal.h"
#include "tape/diff.h"
#include "tape/restore.h"

#define KEPT_BYTES 2000 /* of each side */
#define LINE_BYTES 240  /* of each line of the diff */
#define LEAD_BYTES 80   /* kept before the first difference */
#define DIFF_LINES 24
#define CONTEXT_LINES 2

json_t *explain_new(arena_t *arena, size_t seq, const char *kind, const char *detail)
{
    json_t *divergence = json_object(arena);
    json_set(arena, divergence, "seq", json_int(arena, (int64_t)seq));
    json_set(arena, divergence, "kind", json_cstr(arena, kind));
    json_set(arena, divergence, "detail", json_cstr(arena, detail));
    return divergence;
}

static size_t common_length(str_t a, str_t b)
{
    size_t length = 0;
    while (length < a.len && length < b.len && a.ptr[length] == b.ptr[length])
        length++;
    return length;
}

static str_t excerpt(arena_t *arena, str_t text, size_t differs_at, size_t bytes)
{
    if (text.len <= bytes)
        return text;
    size_t start = utf8_prefix(text, differs_at > LEAD_BYTES ? differs_at - LEAD_BYTES : 0).len;
    str_t part = utf8_prefix(str_slice(text, start, text.len), bytes);
    return str_of(
        arena_printf(arena, "%s%.*s%s", start > 0 ? "…" : "", STR_FMT(part), start + part.len < text.len ? "…" : ""));
}

static json_t *short_diff(arena_t *arena, diff_lines_t lines, str_t *first_want, str_t *first_got)
{
    size_t changed = 0, last = 0;
    for (size_t i = 0; i < lines.count && changed < DIFF_LINES; i++) {
        str_t *first = lines.items[i].op == DIFF_REMOVED ? first_want : first_got;
        changed += lines.items[i].op != DIFF_SAME;
        if (lines.items[i].op != DIFF_SAME && !first->ptr)
            *first = lines.items[i].text;
        last = i;
    }
    size_t differs_at = common_length(*first_want, *first_got);
    lines.count = lines.count > 0 ? last + 1 : 0;
    for (size_t i = 0; i < lines.count; i++)
        lines.items[i].text =
            excerpt(arena, lines.items[i].text, lines.items[i].op == DIFF_SAME ? 0 : differs_at, LINE_BYTES);
    return diff_hunks_json(arena, &lines, CONTEXT_LINES);
}

void explain_texts(arena_t *arena, json_t *divergence, str_t want, str_t got)
{
    size_t differs_at = common_length(want, got);
    str_t kind = json_as_str(json_get(divergence, "kind")), want_line = STR_NONE, got_line = STR_NONE;
    json_set(arena, divergence, "want", json_string(arena, excerpt(arena, want, differs_at, KEPT_BYTES)));
    json_set(arena, divergence, "got", json_string(arena, excerpt(arena, got, differs_at, KEPT_BYTES)));
    if (str_ends(want, STR("\n")) && str_ends(got, STR("\n"))) {
        want.len--;
        got.len--;
    }
    json_set(arena, divergence, "diff", short_diff(arena, diff_texts(arena, want, got), &want_line, &got_line));
    const char *rule = str_is(kind, "tool") || str_is(kind, "model")
                           ? suggest_loosener(arena, want_line, got_line, str_is(kind, "tool"))
                           : NULL;
    json_set(arena, divergence, "loosener", rule ? json_cstr(arena, rule) : NULL);
}

void explain_call(arena_t *arena, json_t *divergence, const json_t *call)
{
    static const char *const names[][2] = {{"name", "tool"}, {"command", "command"}, {"file", "file"}};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        str_t text = json_as_str(json_get(call, names[i][0]));
        if (text.ptr)
            json_set(arena, divergence, names[i][1], json_string(arena, excerpt(arena, text, 0, KEPT_BYTES)));
    }
}

static str_t shown(arena_t *arena, const json_t *value)
{
    buf_t text = {0};
    if (!value || value->type == JSON_STRING)
        return json_as_str(value);
    json_write_pretty(&text, value);
    return str_trim(buf_finish(&text, arena));
}

static void drop_numbers(void *arena, str_t *text, const json_t *owner)
{
    if (owner)
        *text = without_numbers(arena, *text, NULL);
}

static json_t *comparable(attempt_t *attempt, const side_t *side, const piece_t *piece, bool is_item, form_kind_t kind)
{
    json_t *value = loose_value(attempt, side, piece, is_item, kind);
    if (value)
        tape_visit_strings(value, drop_numbers, attempt->arena);
    return value;
}

/* messages[3].content, from a name and a pointer */
static const char *field_name(arena_t *arena, const char *start, str_t pointer)
{
    buf_t name = {0}, scratch = {0};
    int64_t index;
    buf_add(&name, str_of(start + (*start == '/')));
    for (str_t rest = str_slice(pointer, 1, pointer.len), step; pointer.len > 0 && str_split(&rest, '/', &step);) {
        step = json_pointer_key(&scratch, step);
        buf_printf(&name, str_to_int(step, &index) ? "[%.*s]" : ".%.*s", STR_FMT(utf8_prefix(step, LEAD_BYTES)));
    }
    buf_free(&scratch);
    return buf_finish(&name, arena).ptr;
}

static json_t *explain_pieces(attempt_t *attempt, size_t seq, const side_t *want, const piece_t *wanted,
                              const piece_t *ours, bool is_item)
{
    arena_t *arena = attempt->arena;
    const piece_t *named = wanted ? wanted : ours;
    diff_changes_t changes = diff_values(arena, comparable(attempt, want, wanted, is_item, FORM_WITHOUT_OUTPUTS),
                                         comparable(attempt, &attempt->got, ours, is_item, FORM_WITHOUT_OUTPUTS), 1);
    diff_change_t change = changes.count > 0 ? changes.items[0] : (diff_change_t){0};
    const char *field = field_name(arena,
                                   is_item ? arena_printf(arena, "%.*s[%zu]", STR_FMT(named->key), named->index)
                                           : arena_cstr(arena, named->key),
                                   change.pointer);
    const char *how = !change.got    ? "is missing from this request"
                      : !change.want ? "is not in the recorded request"
                                     : "differs from the recorded request";
    json_t *divergence = explain_new(arena, seq, "model", arena_printf(arena, "%s %s", field, how));
    json_set(arena, divergence, "field", json_cstr(arena, field));
    explain_texts(arena, divergence, shown(arena, change.want), shown(arena, change.got));
    return divergence;
}

static const piece_t *find_field(const side_t *side, str_t key)
{
    for (size_t i = 0; i < side->fields.count; i++) {
        if (str_eq(side->fields.items[i].key, key))
            return &side->fields.items[i];
    }
    return NULL;
}

/* Headers come last: they change as a result of what changed in the body. */
static json_t *explain_fields(attempt_t *attempt, size_t seq, const side_t *want, bool headers)
{
    const side_t *sides[] = {want, &attempt->got};
    for (size_t side = 0; side < COUNT_OF(sides); side++) {
        for (size_t i = 0; i < sides[side]->fields.count; i++) {
            str_t key = sides[side]->fields.items[i].key;
            const piece_t *wanted = find_field(want, key), *ours = find_field(&attempt->got, key);
            if (str_is(key, "/headers") == headers && (!wanted || !ours || !pieces_alike(wanted, ours, FORM_WHOLE)))
                return explain_pieces(attempt, seq, want, wanted, ours, false);
        }
    }
    return NULL;
}

static const json_t *parts_of(attempt_t *attempt, const side_t *side, const json_t *item)
{
    return json_get(conversation_read_item(attempt->replay->today, side->api, attempt->arena, item), "parts");
}

static bool is_type(const json_t *part, const char *type)
{
    return str_is(json_as_str(json_get(part, "type")), type);
}

/* By its id; where the wire format has none, it is the nth call of that name in the last item that has any. */
static const json_t *find_call(attempt_t *attempt, const side_t *want, size_t item, const json_t *results, size_t at)
{
    const json_t *result = json_at(results, at);
    size_t nth = 0;
    for (size_t i = 0; i < at; i++)
        nth += is_type(json_at(results, i), "tool_result") &&
               json_equal(json_get(json_at(results, i), "name"), json_get(result, "name"));
    const char *key = json_get(result, "id") ? "id" : "name";
    nth = json_get(result, "id") ? 0 : nth;
    while (item-- > 0) {
        const json_t *parts =
            parts_of(attempt, want, loose_value(attempt, want, &want->items.items[item], true, FORM_WHOLE));
        for (size_t i = 0; i < json_count(parts); i++) {
            if (is_type(json_at(parts, i), "tool_call") &&
                json_equal(json_get(json_at(parts, i), key), json_get(result, key)) && nth-- == 0)
                return json_at(parts, i);
        }
    }
    return result;
}

static bool shows_network_error(attempt_t *attempt, str_t output)
{
    json_t *facts = json_object(attempt->arena);
    json_set(attempt->arena, facts, "output", json_string_ref(attempt->arena, output));
    return policy_holds(attempt->replay->today, "network_error", attempt->replay->harness, attempt->arena, facts);
}

static json_t *explain_result(attempt_t *attempt, size_t seq, const json_t *call, str_t want, str_t got)
{
    arena_t *arena = attempt->arena;
    bool network = shows_network_error(attempt, got) && !shows_network_error(attempt, want);
    str_t tool = json_as_str(json_get(call, "name"));
    json_t *divergence =
        explain_new(arena, seq, network ? "network" : "tool",
                    arena_printf(arena,
                                 network ? "%.*s could not reach the network, which a replay does not have"
                                         : "the output of %.*s differs",
                                 STR_FMT(tool.ptr ? utf8_prefix(tool, LEAD_BYTES) : STR("a tool"))));
    explain_call(arena, divergence, call);
    explain_texts(arena, divergence, want, got);
    return divergence;
}

static void explain_results(attempt_t *attempt, size_t seq, const side_t *want, size_t item, json_t *found)
{
    arena_t *arena = attempt->arena;
    const piece_t *wanted = &want->items.items[item], *ours = &attempt->got.items.items[item];
    const json_t *numbered = parts_of(attempt, want, loose_value(attempt, want, wanted, true, FORM_WHOLE));
    json_t *want_item = comparable(attempt, want, wanted, true, FORM_WHOLE),
           *got_item = comparable(attempt, &attempt->got, ours, true, FORM_WHOLE);
    const json_t *want_parts = parts_of(attempt, want, want_item), *got_parts = parts_of(attempt, want, got_item);
    for (size_t w = 0, g = 0; w < json_count(want_parts); w++) {
        if (!is_type(json_at(want_parts, w), "tool_result"))
            continue;
        while (g < json_count(got_parts) && !is_type(json_at(got_parts, g), "tool_result"))
            g++;
        const json_t *want_part = json_at(want_parts, w), *got_part = json_at(got_parts, g++);
        const json_t *want_holder = result_holder(want_item, want_part),
                     *got_holder = result_holder(got_item, got_part);
        str_t want_text = json_as_str(json_get(want_part, "text")), got_text = json_as_str(json_get(got_part, "text"));
        if (json_equal(want_holder, got_holder))
            continue;
        bool in_text = !str_eq(want_text, got_text);
        json_push(arena, found,
                  explain_result(attempt, seq, find_call(attempt, want, item, numbered, w),
                                 in_text ? want_text : shown(arena, want_holder),
                                 in_text ? got_text : shown(arena, got_holder)));
    }
}

static json_t *explain_outputs(attempt_t *attempt, const step_t *step, const side_t *want, size_t from, size_t limit)
{
    json_t *found = json_array(attempt->arena);
    for (size_t i = 0; i < want->items.count && i < attempt->got.items.count && found->count < limit; i++) {
        const piece_t *wanted = &want->items.items[i], *ours = &attempt->got.items.items[i];
        if (wanted->index >= from && !pieces_alike(wanted, ours, FORM_WHOLE))
            explain_results(attempt, step->step.seq, want, i, found);
    }
    return found;
}

json_t *explain_mismatches(attempt_t *attempt, const step_t *step, const side_t *want)
{
    return explain_outputs(attempt, step, want, step->step.first_new, SIZE_MAX);
}

json_t *explain_difference(attempt_t *attempt, const step_t *step, const side_t *want)
{
    const side_t *got = &attempt->got;
    size_t seq = step->step.seq, common = items_in_common(want, got, FORM_WITHOUT_OUTPUTS);
    json_t *divergence = explain_fields(attempt, seq, want, false);
    if (!divergence && (common < want->items.count || common < got->items.count))
        divergence = explain_pieces(attempt, seq, want, common < want->items.count ? &want->items.items[common] : NULL,
                                    common < got->items.count ? &got->items.items[common] : NULL, true);
    divergence = divergence ? divergence : explain_fields(attempt, seq, want, true);
    if (!divergence && !(attempt->replay->tolerant && !sides_match(attempt, want, FORM_WITHOUT_OUTPUTS, false)))
        divergence = json_at(explain_outputs(attempt, step, want, 0, 1), 0);
    return divergence ? divergence
                      : explain_new(attempt->arena, seq, "model",
                                    "the request names other ids than the recorded one, in the same places");
}
