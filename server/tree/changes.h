/* What changed in a kept tree between two snapshots. */
#pragma once

#include "scrub/scrub.h"

#define TREE_MAX_LISTED_CHANGES 1000

/* {files: [{path, added, removed}], more}; a binary file has no counts. Snapshots are not redacted, so all that
 * comes out of them here is. */
json_t *tree_changes(arena_t *arena, const char *folder, str_t from, str_t to, const scrub_redactor_t *redactor,
                     err_t *err);
/* {hunks} for one of those files, as diff_hunks_json gives them; {} for one that is not text, or is past 1 MiB. */
json_t *tree_file_change(arena_t *arena, const char *folder, str_t from, str_t to, const char *path,
                         const scrub_redactor_t *redactor, err_t *err);
