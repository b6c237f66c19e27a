/* Running git, on a store of ours or on the user's repository. */
#pragma once

#include "base/arena.h"
#include "base/err.h"

typedef struct {
    const char *store; /* our bare repository, which no setting of the user's reaches; NULL for the one around `work` */
    const char *work;
    const char *index; /* in place of the store's own; may be NULL */
} git_t;

/* The store of a kept tree. */
git_t git_snapshots(arena_t *arena, const char *folder, const char *root);

#define GIT_ARGS(...) ((const char *const[]){__VA_ARGS__, NULL})

/* `output` (may be NULL) is followed by a NUL. The error holds what git said. */
bool git_run(arena_t *arena, const git_t *git, const char *const *args, str_t input, str_t *output, err_t *err);

/* The output without its line end, or NULL. */
const char *git_line(arena_t *arena, const git_t *git, const char *const *args, err_t *err);

/* The names in the output of a command that was given -z, each followed by a NUL. */
bool git_names(arena_t *arena, const git_t *git, const char *const *args, str_list_t *names, err_t *err);

/* Makes a store that can also read the objects in `borrowed` (may be NULL), a path that may start from its own. */
bool git_make_store(arena_t *arena, const char *store, const char *format, const char *borrowed, str_t excludes,
                    err_t *err);
