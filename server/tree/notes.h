/* What one snapshot of a tree leaves for the next, in local/notes.json. */
#pragma once

#include "json/json.h"

#define TREE_LOCAL "local"
#define TREE_TIMES TREE_LOCAL "/times" /* a line for each file that a snapshot found changed, as in start.json */

typedef struct {
    bool files_only, is_copy;
    const char *own, *common; /* git's folders as the run began, which differ in a linked worktree; may be NULL */
    const char *earlier;
    str_list_t skip, sources;
    int64_t began, last; /* the times of the first snapshot and of the latest, in nanoseconds */

    str_list_t large;      /* ignored folders that are no longer listed */
    int64_t ignored_bytes; /* kept so far */

    const char *git;                      /* the digest of git's latest state */
    const char *git_stamp, *config_stamp; /* of the sizes and times of the files that it was made of */
    const char *restored;                 /* the recorded state that a copy was last brought to */
} tree_notes_t;

bool notes_read(arena_t *arena, const char *folder, tree_notes_t *notes, err_t *err);
bool notes_write(arena_t *arena, const char *folder, const tree_notes_t *notes, err_t *err);
