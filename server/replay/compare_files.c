/* How the files that two runs left differ. */
#include "base/fs.h"
#include "base/utf8.h"
#include "replay/comparing.h"
#include "tree/tree.h"

#define MAX_SHOWN_FILES 100 /* later ones are only named */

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
    json_t *told = compare_add_difference(comparing, IN_FILES, "tree",
                                          arena_printf(scratch, "the file %.*s %s%s", STR_FMT(name), how,
                                                       from_start ? ", as it did when the runs began" : ""));
    json_set(kept, told, "file", json_string(kept, name));
    json_set(kept, told, "from_start", json_bool(kept, from_start));
    json_set(kept, told, "only_in", !texts[0].ptr != !texts[1].ptr ? json_int(kept, !texts[0].ptr) : NULL);
    if (with_text)
        compare_add_texts(comparing, told, name, texts[0], texts[1]);
    return true;
}

/* As in a replay they come last, since the output of a tool that read a changed file says more than the file does. */
bool compare_files(comparing_t *comparing, bool is_fork, bool *compared)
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
        json_t *told = compare_add_difference(comparing, IN_FILES, "tree",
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
