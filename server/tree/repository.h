#pragma once

#include "base/arena.h"
#include "base/err.h"

typedef struct {
    bool found;
    const char *format; /* of its objects' names */
    str_t excludes;
    str_list_t tracked; /* although a pattern would ignore them */
} tree_repository_t;

/* If `root` is the top of a repository, keeps its history, HEAD, refs and index in `to`. The user's is only read. */
bool tree_keep_repository(arena_t *arena, const char *root, const char *to, tree_repository_t *repository, err_t *err);
