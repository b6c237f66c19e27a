#include "config/shipped.h"

#include <limits.h>
#include <stdlib.h>

#include "base/fs.h"

/* From the program's folder. A fixed list, since a search upwards could end in a folder that a stranger can write. */
static const struct {
    const char *root, *proof;
} places[] = {
    {"../share/tapegate", "conf/registry.yaml"},
    {"share/tapegate", "conf/registry.yaml"},
    {"..", "server/cli/main.c"},
    {"../..", "server/cli/main.c"},
};

const char *shipped_program(arena_t *arena, err_t *err)
{
    char path[PATH_MAX];
    if (realpath("/proc/self/exe", path))
        return arena_cstr(arena, str_of(path));
    err_format_errno(err, "cannot find this program through /proc/self/exe");
    return NULL;
}

const char *shipped_path_from(arena_t *arena, const char *program, const char *name, err_t *err)
{
    const char *folder = fs_parent(arena, program);
    for (size_t i = 0; i < COUNT_OF(places); i++) {
        char root[PATH_MAX];
        if (realpath(fs_join(arena, folder, places[i].root), root) && fs_exists(fs_join(arena, root, places[i].proof)))
            return fs_join(arena, root, name);
    }
    err_format(err, ERR_USAGE,
               "cannot find the shipped %s: %s needs share/tapegate beside its folder; install it again", name,
               program);
    return NULL;
}

const char *shipped_path(arena_t *arena, const char *name, err_t *err)
{
    const char *program = shipped_program(arena, err);
    return program ? shipped_path_from(arena, program, name, err) : NULL;
}
