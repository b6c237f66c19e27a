/* The differences that a comparison has found so far. */
#include "replay/comparing.h"

#define MAX_CHANGED_LINES 200 /* of one place, on each side */
#define CONTEXT_LINES 3

json_t *compare_add_difference(comparing_t *comparing, place_t place, const char *kind, const char *detail)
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

void compare_add_change(comparing_t *comparing, json_t *told, str_t pointer, diff_lines_t lines)
{
    arena_t *arena = &comparing->kept;
    const json_t *place = diff_place_json(comparing->attempt.arena, pointer, &lines, CONTEXT_LINES, MAX_CHANGED_LINES);
    json_push(arena, json_get(told, "changes"), json_copy(arena, place));
}

void compare_add_texts(comparing_t *comparing, json_t *told, str_t pointer, str_t want, str_t got)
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
    compare_add_change(comparing, told, pointer,
                       diff_texts(scratch, explain_lines(scratch, told, want), explain_lines(scratch, told, got)));
}
