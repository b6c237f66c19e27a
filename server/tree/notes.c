#include "tree/notes.h"

#include "base/fs.h"

#define NOTES TREE_LOCAL "/notes.json"
#define MAX_NOTES_BYTES ((size_t)64 << 20)

static str_list_t read_list(arena_t *arena, const json_t *array)
{
    str_list_t list = {0};
    for (size_t i = 0; i < json_count(array); i++)
        LIST_PUSH(arena, &list, arena_str(arena, json_as_str(json_at(array, i))));
    return list;
}

static json_t *list_json(arena_t *arena, const str_list_t *list)
{
    json_t *array = json_array(arena);
    for (size_t i = 0; i < list->count; i++)
        json_push(arena, array, json_string_ref(arena, list->items[i]));
    return array;
}

bool notes_read(arena_t *arena, const char *folder, tree_notes_t *notes, err_t *err)
{
    str_t text;
    const json_t *kept = fs_read(arena, fs_join(arena, folder, NOTES), MAX_NOTES_BYTES, &text, err)
                             ? json_parse(arena, text, err)
                             : NULL;
    *notes = (tree_notes_t){.files_only = json_is(json_get(kept, "files_only"), JSON_TRUE),
                            .is_copy = json_is(json_get(kept, "is_copy"), JSON_TRUE),
                            .own = json_as_cstr(arena, json_get(kept, "own")),
                            .common = json_as_cstr(arena, json_get(kept, "common")),
                            .earlier = json_as_cstr(arena, json_get(kept, "earlier")),
                            .skip = read_list(arena, json_get(kept, "skip")),
                            .sources = read_list(arena, json_get(kept, "sources")),
                            .began = json_as_int(json_get(kept, "began"), 0),
                            .last = json_as_int(json_get(kept, "last"), 0),
                            .large = read_list(arena, json_get(kept, "large")),
                            .ignored_bytes = json_as_int(json_get(kept, "ignored_bytes"), 0),
                            .git = json_as_cstr(arena, json_get(kept, "git")),
                            .restored = json_as_cstr(arena, json_get(kept, "restored")),
                            .git_stamp = json_as_cstr(arena, json_get(kept, "git_stamp")),
                            .config_stamp = json_as_cstr(arena, json_get(kept, "config_stamp"))};
    return kept != NULL;
}

bool notes_write(arena_t *arena, const char *folder, const tree_notes_t *notes, err_t *err)
{
    json_t *kept = json_object(arena);
    json_set(arena, kept, "files_only", json_bool(arena, notes->files_only));
    json_set(arena, kept, "is_copy", json_bool(arena, notes->is_copy));
    json_set(arena, kept, "own", json_cstr(arena, notes->own));
    json_set(arena, kept, "common", json_cstr(arena, notes->common));
    json_set(arena, kept, "earlier", json_cstr(arena, notes->earlier));
    json_set(arena, kept, "skip", list_json(arena, &notes->skip));
    json_set(arena, kept, "sources", list_json(arena, &notes->sources));
    json_set(arena, kept, "began", json_int(arena, notes->began));
    json_set(arena, kept, "last", json_int(arena, notes->last));
    json_set(arena, kept, "large", list_json(arena, &notes->large));
    json_set(arena, kept, "ignored_bytes", json_int(arena, notes->ignored_bytes));
    json_set(arena, kept, "git", json_cstr(arena, notes->git));
    json_set(arena, kept, "restored", json_cstr(arena, notes->restored));
    json_set(arena, kept, "git_stamp", json_cstr(arena, notes->git_stamp));
    json_set(arena, kept, "config_stamp", json_cstr(arena, notes->config_stamp));
    return fs_write(fs_join(arena, folder, NOTES), json_text(arena, kept), 0, err);
}
