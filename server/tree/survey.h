/* How a work tree differs from the store's index, found with one look at each file and one at each folder. */
#pragma once

#include "tree/git.h"

/* Of the files that the index has, adds those that may have changed and those that are no longer files. `tops` gets
 * what ignored_list_tops gives. */
bool survey_tree(arena_t *arena, const git_t *git, str_list_t *changed, str_list_t *gone, str_list_t *tops, err_t *err);

/* Adds what is not ignored in `tops`, which ignored_list_tops gave. A name that ends with "/" is another repository. */
bool survey_new_files(arena_t *arena, const git_t *git, const str_list_t *tops, str_list_t *names, err_t *err);

/* Brings `tops` up to date, once the index has taken in the `names` that survey_new_files gave. */
bool survey_narrow_tops(arena_t *arena, const git_t *git, const str_list_t *names, str_list_t *tops, err_t *err);
