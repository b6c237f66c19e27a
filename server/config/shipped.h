/* Where this program is, and the files that came with it. */
#pragma once

#include "base/arena.h"
#include "base/err.h"

/* The running executable, with links resolved. */
const char *shipped_program(arena_t *arena, err_t *err);

/* A shipped file or folder, such as "lua" or "conf/registry.yaml": in share/tapegate beside the program's folder, or
 * in the checkout whose build folder holds the program. */
const char *shipped_path(arena_t *arena, const char *name, err_t *err);

/* The same for a program at `program`. */
const char *shipped_path_from(arena_t *arena, const char *program, const char *name, err_t *err);
