#include "archive/backup.h"

#include "base/fs.h"
#include "base/owner.h"
#include "store/replays.h"
#include "tape/unindexed.h"
#include "tree/copy.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

/* Under its recorder's lock, so that an open tape's index agrees with its entries and its unindexed lines. */
static bool copy_run(const char *from, const char *to, const char *name, size_t *count, err_t *err)
{
    arena_t arena = {0};
    const char *run = arena_printf(&arena, "%s/tapes/%s", from, name), *tape = fs_join(&arena, run, "tape");
    const char *copy = arena_printf(&arena, "%s/tapes/%s", to, name);
    const char *lines = fs_join(&arena, run, TAPE_UNINDEXED_FILE);
    str_list_t skip = {0};
    int folder = open(tape, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    LIST_PUSH(&arena, &skip, str_of(tape));
    LIST_PUSH(&arena, &skip, str_of(lines));
    bool ok = (folder < 0 || flock(folder, LOCK_SH) == 0 || err_errno(err, "cannot lock %s", tape)) &&
              tree_copy(tape, fs_join(&arena, copy, "tape"), (tree_copy_t){.whole = true}, err) &&
              tree_copy(lines, fs_join(&arena, copy, TAPE_UNINDEXED_FILE), (tree_copy_t){.whole = true}, err);
    if (folder >= 0)
        close(folder);
    ok = ok && tree_copy(run, copy, (tree_copy_t){.whole = true, .skip = &skip}, err);
    /* Copying passes over files that have gone, so of a run that was removed meanwhile it leaves a part. */
    if (lstat(run, &(struct stat){0}) != 0 && errno == ENOENT)
        ok = fs_remove(copy, err);
    else
        ++*count;
    arena_free(&arena);
    return ok;
}

static bool list_folder(const archive_t *archive, const char *folder, str_list_t *names, err_t *err)
{
    return fs_list(archive->arena, fs_join(archive->arena, archive->data, folder), names, err) ||
           err->kind == ERR_NOT_FOUND;
}

/* A folder whose name begins with a dot is what is left of a run that is being removed. */
static bool copy_runs(const archive_t *archive, const char *to, size_t *count, err_t *err)
{
    str_list_t names = {0};
    bool ok = list_folder(archive, "tapes", &names, err);
    *count = 0;
    for (size_t i = 0; ok && i < names.count; i++)
        ok = str_starts(names.items[i], STR(".")) || copy_run(archive->data, to, names.items[i].ptr, count, err);
    return ok;
}

static bool copy_listed(const archive_t *archive, const char *to, const char *folder, const char *ending, err_t *err)
{
    arena_t *arena = archive->arena;
    const char *data = archive->data;
    str_list_t names = {0};
    bool ok = list_folder(archive, folder, &names, err);
    for (size_t i = 0; ok && i < names.count; i++) {
        const char *name = fs_join(arena, folder, names.items[i].ptr);
        if (str_ends(names.items[i], str_of(ending)))
            ok = tree_copy(fs_join(arena, data, name), fs_join(arena, to, name), (tree_copy_t){.whole = true}, err);
    }
    return ok;
}

/* The database goes first: a tape may then be ahead of its row, as after a crash, but never behind it. For the
 * same reason a plan goes after its changes. */
static bool copy_data(const archive_t *archive, const char *to, size_t *runs, err_t *err)
{
    db_t *db = archive_store(archive, err);
    int folder = open(to, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    bool ok = db && db_copy_to(db, to, err) && copy_runs(archive, to, runs, err) &&
              copy_listed(archive, to, "replays", STORE_REPLAY_CHANGES, err) &&
              copy_listed(archive, to, "replays", ".json", err) && copy_listed(archive, to, "bundles", "", err) &&
              copy_listed(archive, to, ".", ".key", err) && copy_listed(archive, to, ".", "trusted-keys", err) &&
              (syncfs(folder) == 0 || err_errno(err, "cannot sync %s", to));
    close(folder);
    return ok;
}

/* Root makes the folder, since the service's user often cannot, and that user fills it: the copy is then one that the
 * service can use, and holds nothing that the service could not read. */
static bool copy_as_owner(const archive_t *archive, const char *draft, size_t *runs, err_t *err)
{
    const char *database = fs_join(archive->arena, archive->data, DB_FILE);
    owner_t owner = owner_assume(database);
    owner_leave(&owner);
    if (owner.assumed && lchown(draft, owner.uid, owner.gid) != 0)
        return err_errno(err, "cannot give the copy to %s, who owns the data folder", owner.name);
    owner = owner_assume(database);
    bool ok = (!owner.assumed || access(draft, W_OK) == 0 ||
               err_set(err, ERR_USAGE, "%s owns the data folder and cannot enter %s; choose a folder that it can",
                       owner.name, fs_parent(archive->arena, draft))) &&
              copy_data(archive, draft, runs, err);
    owner_leave(&owner);
    return ok;
}

bool archive_backup(const archive_t *archive, const char *to, size_t *runs, err_t *err)
{
    arena_t *arena = archive->arena;
    const char *draft = mkdtemp(fs_join(arena, fs_parent(arena, to), FS_DRAFT_PREFIX "XXXXXX"));
    if (!draft)
        return err_errno(err, "cannot make %s", to);
    if (copy_as_owner(archive, draft, runs, err) && (rename(draft, to) == 0 || err_errno(err, "cannot make %s", to)))
        return true;
    /* Its owner empties it, since root must not walk a folder that another user can change. */
    owner_t owner = owner_assume(draft);
    fs_remove(draft, &(err_t){0});
    owner_leave(&owner);
    rmdir(draft);
    return err_wrap(err, "no backup was made");
}
