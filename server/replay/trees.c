/* Comparing the replay's working tree with the recording's. */
#include "base/fs.h"
#include "replay/internal.h"
#include "tree/tree.h"

/* The call with that id, or else the last. */
static const json_t *call_in(attempt_t *attempt, size_t seq, str_t id)
{
    replay_t *replay = attempt->replay;
    err_t unread;
    const json_t *entry = tape_read_entry(attempt->arena, replay->folder, seq, &unread), *found = NULL;
    const rules_api_t *api =
        conversation_find_api(replay->today, conversation_index(replay->tape), &step_at(replay, seq)->step);
    const json_t *parts =
        entry ? json_get(conversation_read_answer(replay->today, api, attempt->arena, json_get(entry, "resp")), "parts")
              : NULL;
    for (size_t i = 0; i < json_count(parts); i++) {
        const json_t *part = json_at(parts, i);
        if (str_is(json_as_str(json_get(part, "type")), "tool_call") &&
            (!id.ptr || str_eq(json_as_str(json_get(part, "id")), id)))
            found = part;
    }
    return found;
}

static str_t safe_text(attempt_t *attempt, str_t text)
{
    err_t failure;
    str_t safe;
    return text.ptr && scrub_redact(attempt->today->redactor, attempt->arena, text, &safe, &failure) ? safe : STR_NONE;
}

json_t *trees_check_step(attempt_t *attempt, const step_t *step, str_t tree)
{
    arena_t *arena = attempt->arena;
    replay_t *replay = attempt->replay;
    const char *recorded = json_as_cstr(arena, json_get(step->step.entry, "tree"));
    /* Beside another call, the tree depends on how far that one's tools have got. */
    bool alone =
        json_as_int(json_get(step->step.entry, "concurrency"), 1) <= 1 && step->step.seq == replay->first_unserved;
    if (!recorded || !tree.ptr || !alone || str_is(tree, recorded))
        return NULL;

    /* A tape that comes without its tree starts from whatever folder it is replayed in. */
    const char *kept = fs_join(arena, fs_parent(arena, replay->folder), TREE_FOLDER);
    if (!fs_is_folder(kept))
        return NULL;
    tree_difference_t difference = {0};
    err_t unread;
    if (attempt->today->tree_folder)
        tree_compare(arena, kept, recorded, attempt->today->tree_folder, arena_cstr(arena, tree), &difference, &unread);
    const char *others = difference.files > 1 ? arena_printf(arena, " and %zu more", difference.files - 1) : "";
    json_t *divergence =
        explain_new(arena, step->step.seq, "tree",
                    difference.file ? arena_printf(arena, "the working tree differs in %s%s", difference.file, others)
                                    : "the working tree differs");
    if (step->step.base > 0)
        explain_call(arena, divergence, call_in(attempt, step->step.base, STR_NONE));
    if (difference.file)
        json_set(arena, divergence, "file", json_cstr(arena, difference.file));
    explain_texts(arena, divergence, difference.file ? safe_text(attempt, difference.want) : str_of(recorded),
                  difference.file ? safe_text(attempt, difference.got) : tree);
    return divergence;
}

static size_t number_of(str_t placeholder)
{
    int64_t number = 0;
    str_to_int(str_slice(placeholder, str_find(placeholder, STR(":")) + 1, placeholder.len - 1), &number);
    return (size_t)number;
}

static json_t *explain_report(attempt_t *attempt, str_t placeholder, const json_t *want, const json_t *got)
{
    const json_t *call = NULL;
    size_t seq = 0;
    while (!call && seq < attempt->replay->steps.count)
        call = call_in(attempt, ++seq, placeholder);
    json_t *divergence =
        explain_new(attempt->arena, seq, "tree", "the working tree after this step's tool call differs");
    explain_call(attempt->arena, divergence, call);
    explain_texts(attempt->arena, divergence, json_as_str(want), json_as_str(got));
    return divergence;
}

json_t *trees_check_reports(attempt_t *attempt, const json_t *reports)
{
    const json_t *index = conversation_index(attempt->replay->tape), *ids = json_get(index, "tool_ids"), *want = NULL,
                 *got = NULL;
    str_t first = STR_NONE;
    for (size_t i = 0; json_is(ids, JSON_OBJECT) && i < ids->count; i++) {
        str_t placeholder = json_as_str(ids->members[i].value);
        const str_t *ours = placeholder.len > 0 ? map_get(&attempt->replay->values, placeholder) : NULL;
        const json_t *recorded = json_get_str(json_get(index, "trees"), ids->members[i].key),
                     *reported = ours ? json_get_str(reports, *ours) : NULL;
        if (!recorded || !reported || json_equal(recorded, reported) ||
            (first.ptr && number_of(first) < number_of(placeholder)))
            continue;
        first = placeholder;
        want = recorded;
        got = reported;
    }
    return first.ptr ? explain_report(attempt, first, want, got) : NULL;
}
