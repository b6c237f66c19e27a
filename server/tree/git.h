/* Running git, on a store of ours or on the user's repository. */
#pragma once

#include "base/arena.h"
#include "base/err.h"

typedef struct {
    const char *store; /* our bare repository, which no setting of the user's reaches; NULL for the one around `work` */
    const char *work;
    const char *index;       /* in place of the store's own; may be NULL */
    const char *home;        /* with the settings that hold where there is no `store`; NULL for the user's */
    const char *other_store; /* whose objects can be read too; may be NULL */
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

/* "sha1" or "sha256", by the length of an object's name. */
const char *git_format_of(const char *digest);
bool git_is_digest(str_t text);

/* A few objects can stand for a tree of any size. ERR_LIMIT past TREE_MAX_FILES or TREE_MAX_BYTES. */
bool git_check_size(arena_t *arena, const git_t *git, const char *digest, err_t *err);

/* Makes the work tree, which the store's index describes, that tree. */
bool git_check_out(arena_t *arena, const git_t *git, const char *digest, err_t *err);

/* A killed git leaves its index locked, and every later git fails. Only the index's one writer may call this. */
bool git_unlock_index(arena_t *arena, const git_t *git, err_t *err);

/* From one store to another, with the second file that a large index has. */
bool git_copy_index(arena_t *arena, const char *from, const char *to, err_t *err);

/* Fails unless the work tree's files give that digest. Git itself believes the name of each object that it reads. */
bool git_check_content(arena_t *arena, const git_t *git, const char *digest, err_t *err);

/* Makes a store that can also read the objects in `borrowed` (may be NULL), a path that may start from its own. */
bool git_make_store(arena_t *arena, const char *store, const char *format, const char *borrowed, str_t excludes,
                    err_t *err);
