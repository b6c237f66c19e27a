#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "base/fs.h"
#include "store/data_folder.h"
#include "store/runs.h"

const char *store_run_folder(arena_t *arena, const char *data, const char *name)
{
    return arena_printf(arena, "%s/tapes/%s/tape", data, name);
}

const char *store_run_home(arena_t *arena, const char *data, const char *name)
{
    return fs_parent(arena, store_run_folder(arena, data, name));
}

static bool is_tape(arena_t *arena, const char *folder)
{
    return fs_exists(fs_join(arena, folder, "index.json")) || fs_exists(fs_join(arena, folder, "00001.json"));
}

static const char *tape_at(arena_t *arena, const char *path)
{
    const char *inner = fs_join(arena, path, "tape");
    if (is_tape(arena, inner))
        return inner;
    return is_tape(arena, path) ? path : NULL;
}

static bool is_same_folder(const char *a, const char *b)
{
    struct stat first, second;
    return stat(a, &first) == 0 && stat(b, &second) == 0 && first.st_dev == second.st_dev &&
           first.st_ino == second.st_ino;
}

/* The run whose tape this is, if it lies in this data folder, by whatever path it was reached. */
static const char *own_name(arena_t *arena, const char *data, const char *folder)
{
    char *real = realpath(fs_join(arena, folder, ".."), NULL);
    const char *name = real ? arena_cstr(arena, str_of(strrchr(real, '/') + 1)) : NULL;
    free(real);
    return name && is_same_folder(folder, store_run_folder(arena, data, name)) ? name : NULL;
}

typedef bool (*lookup_t)(db_t *db, arena_t *arena, const char *text, store_run_t *run, err_t *err);

static bool look_up(arena_t *arena, const char *data, lookup_t lookup, const char *text, store_run_t *run, err_t *err)
{
    if (data_folder_lacks_database(data))
        return err_set(err, ERR_NOT_FOUND, "no run is called %.200s: nothing is recorded in %s yet", text, data);
    db_t *db = db_open((db_options_t){.data = data}, err);
    bool ok = db && lookup(db, arena, text, run, err);
    db_close(db);
    return ok;
}

static const char *with_row(arena_t *arena, const char *data, const char *folder, store_run_t *run, err_t *err)
{
    const char *name = run ? own_name(arena, data, folder) : NULL;
    if (name && !look_up(arena, data, store_run_get, name, run, err) && err->kind != ERR_NOT_FOUND)
        return NULL;
    return folder;
}

const char *store_resolve_run(arena_t *arena, const char *data, const char *text, store_run_t *run, err_t *err)
{
    store_run_t found = {0};
    if (run)
        *run = found;
    bool is_name = fs_name_is_safe(str_of(text));
    const char *folder = is_name ? tape_at(arena, store_run_folder(arena, data, text)) : NULL;
    if (!folder && *text && strcmp(text, "last") != 0)
        folder = tape_at(arena, text);
    if (folder)
        return with_row(arena, data, folder, run, err);
    if (!is_name) {
        err_format(err, ERR_NOT_FOUND, "%s is not a tape: there is no index.json in it, or in its folder `tape`", text);
        return NULL;
    }
    if (!look_up(arena, data, store_run_find, text, &found, err))
        return NULL;
    if (run)
        *run = found;
    folder = store_run_folder(arena, data, found.name);
    if (fs_is_folder(folder))
        return folder;
    err_format(err, ERR_NOT_FOUND, "the run %s has no tape%s", found.name,
               found.steps + found.gaps > 0 ? ": its folder was removed" : " yet: it has made no call");
    return NULL;
}

/* The folder is renamed first, so that neither a reader nor a kill finds half a tape under the run's name, which never
 * begins with a dot. A folder that cannot be renamed, as in a container image's layer, is removed in place without that
 * protection. */
static bool remove_home(arena_t *arena, const char *data, const char *name, err_t *err)
{
    const char *home = store_run_home(arena, data, name),
               *aside = store_run_home(arena, data, arena_printf(arena, ".removed-%s", name));
    return (rename(home, aside) == 0 || fs_remove(home, err)) && fs_remove(aside, err);
}

bool store_run_delete(db_t *db, const char *data, const char *name, err_t *err)
{
    arena_t arena = {0};
    store_run_t run;
    bool ok = store_run_get(db, &arena, name, &run, err) &&
              (run.finished_at > 0 || err_set(err, ERR_CONFLICT, "the run %s is still open", name)) &&
              remove_home(&arena, data, name, err) && store_run_remove(db, name, err);
    arena_free(&arena);
    return ok;
}
