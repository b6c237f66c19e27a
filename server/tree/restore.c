/* Making a kept tree again. What was kept may come from another machine, so no name in it may lead outside the copy. */
#include "base/fs.h"
#include "base/map.h"
#include "tree/history.h"
#include "tree/ignored.h"
#include "tree/repository.h"

#include <fcntl.h>
#include <stdio.h>

#define MAX_TIMES_BYTES ((size_t)256 << 20)

static void make_folders(arena_t *arena, const char *root, const json_t *files)
{
    for (size_t i = 0; i < json_count(files); i++) {
        const json_t *file = json_at(files, i);
        const char *path = S_ISDIR((mode_t)json_as_int(json_at(file, 1), 0))
                               ? tree_path_inside(arena, root, json_as_cstr(arena, json_at(file, 0)))
                               : NULL;
        if (path)
            mkdir(path, 0700);
    }
}

/* `file` is [name, mode, seconds, nanoseconds]. */
static void set_attributes(arena_t *arena, const char *root, const json_t *file)
{
    const char *path = tree_path_inside(arena, root, json_as_cstr(arena, json_at(file, 0)));
    mode_t mode = (mode_t)json_as_int(json_at(file, 1), 0);
    struct timespec time = {.tv_sec = json_as_int(json_at(file, 2), 0), .tv_nsec = json_as_int(json_at(file, 3), 0)};
    struct stat now;
    if (!path || lstat(path, &now) != 0 || (now.st_mode & S_IFMT) != (mode & S_IFMT))
        return;
    if (!S_ISLNK(now.st_mode))
        chmod(path, (mode & 0777) | S_IRUSR | (S_ISDIR(now.st_mode) ? S_IXUSR : 0));
    utimensat(AT_FDCWD, path, (struct timespec[]){time, time}, AT_SYMLINK_NOFOLLOW);
}

/* A build must find each source as much older or newer than its product as it was. Where these times were not kept, a
 * file that the run changed is as new as the copy, and so is built again. */
static void set_later_attributes(arena_t *arena, const tree_restore_t *restore)
{
    const char *path = tree_path_inside(arena, restore->folder, TREE_TIMES);
    str_t rest, line;
    if (!path || restore->snapshot.times <= 0 || !fs_read(arena, path, MAX_TIMES_BYTES, &rest, &(err_t){0}))
        return;
    arena_t scratch = {0};
    for (rest = str_slice(rest, 0, (size_t)restore->snapshot.times); str_split(&rest, '\n', &line);
         arena_reset(&scratch))
        set_attributes(&scratch, restore->root, json_parse(&scratch, line, &(err_t){0}));
    arena_free(&scratch);
}

static bool set_all_attributes(arena_t *arena, const tree_restore_t *restore, const git_t *git, const json_t *start,
                               err_t *err)
{
    const json_t *files = json_get(start, "files");
    const char *first = json_as_cstr(arena, json_get(start, "tree"));
    str_list_t names = {0};
    map_t changed = {0};
    if (strcmp(first, restore->snapshot.files) != 0 &&
        !git_names(arena, git,
                   GIT_ARGS("diff-tree", "-r", "-z", "--name-only", "--end-of-options", first, restore->snapshot.files),
                   &names, err))
        return false;
    for (size_t i = 0; i < names.count; i++)
        map_put(&changed, names.items[i], &names);
    arena_t scratch = {0};
    for (size_t i = 0; i < json_count(files); i++, arena_reset(&scratch)) {
        if (!map_get(&changed, json_as_str(json_at(json_at(files, i), 0))))
            set_attributes(&scratch, restore->root, json_at(files, i));
    }
    arena_free(&scratch);
    map_free(&changed);
    set_later_attributes(arena, restore);
    return true;
}

/* The index knows files by their inodes, and commands such as `diff-index` would take all of the copy's for changed.
 * Our store runs no filter, and would write a sparse index back whole. What it cannot refresh, `git status` will. */
static void refresh_index(arena_t *arena, git_t git, const char *own, const settings_t *settings)
{
    struct stat file;
    git.index = fs_join(arena, own, "index");
    if (tree_is_real_folder(own) && lstat(git.index, &file) == 0 && S_ISREG(file.st_mode) &&
        !str_contains(settings->plain, STR("\tsparse")))
        git_run(arena, &git, GIT_ARGS("update-index", "-q", "--unmerged", "--ignore-submodules", "--refresh"), STR_NONE,
                NULL, &(err_t){0});
}

static const char *own_folder(arena_t *arena, const tree_restore_t *restore)
{
    return restore->worktree ? tree_path_inside(arena, restore->common, fs_join(arena, "worktrees", restore->worktree))
                             : restore->common;
}

/* The link holds on this machine. A sandbox that shows the repository elsewhere shows another link too. */
static bool link_worktree(arena_t *arena, const tree_restore_t *restore, err_t *err)
{
    const char *own = own_folder(arena, restore), *link = fs_join(arena, restore->root, ".git");
    if (!tree_is_real_folder(own))
        return err_set(err, ERR_BROKEN, "%s lacks its worktree's own folder", restore->folder);
    return fs_write(link, str_of(arena_printf(arena, "gitdir: %s\n", own)), 0, err) &&
           (restore->isolated ||
            fs_write(fs_join(arena, own, "gitdir"), str_of(arena_printf(arena, "%s\n", link)), 0, err));
}

static bool restore_repository(arena_t *arena, tree_restore_t *restore, const json_t *start, settings_t *settings,
                               err_t *err)
{
    const char *kept = fs_join(arena, restore->folder, "repository"), *state = restore->snapshot.git;
    bool began_with_one = tree_is_real_folder(kept);
    *settings = (settings_t){0};
    if (state ? !*state : !began_with_one)
        return true;
    const char *worktree = json_as_cstr(arena, json_get(json_get(start, "worktree"), "name"));
    restore->worktree = worktree && !strchr(worktree, '/') ? worktree : NULL;
    restore->common = arena_printf(arena, restore->worktree ? "%s.git" : "%s/.git", restore->root);
    const char *config = fs_join(arena, restore->common, "config");
    /* Never links: the agent could write through them to the user's own objects. */
    return (began_with_one ? tree_copy(kept, restore->common, (tree_copy_t){0}, err)
                           : fs_make_folder(restore->common, err)) &&
           repository_complete(arena, restore->common, err) &&
           (state ? history_restore(arena, restore->folder, state, restore->common,
                                    arena_printf(arena, "%s.history", restore->root), settings, err)
                  : settings_of_file(arena, config, false, settings, err)) &&
           settings_write(arena, config, git_format_of(restore->snapshot.files), (settings_t){.plain = settings->plain},
                          err) &&
           (!restore->worktree || link_worktree(arena, restore, err));
}

/* A store of our own making, so that no setting in the kept one is obeyed. */
static bool open_store(arena_t *arena, const tree_restore_t *restore, const git_t *git, err_t *err)
{
    const char *files = restore->snapshot.files;
    bool was_made_here = fs_exists(fs_join(arena, restore->folder, TREE_LOCAL));
    return git_make_store(arena, git->store, git_format_of(files), fs_join(arena, restore->folder, "snapshots/objects"),
                          STR(""), err) &&
           (was_made_here || restore->snapshot.is_start || git_check_size(arena, git, files, err));
}

bool tree_restore(arena_t *arena, tree_restore_t *restore, err_t *err)
{
    const json_t *start = tree_read_start(arena, restore->folder, err);
    git_t git = {.store = arena_printf(arena, "%s.store", restore->root), .work = restore->root};
    settings_t settings;
    if (!start || !fs_make_folder(restore->root, err) || !open_store(arena, restore, &git, err) ||
        !git_check_out(arena, &git, restore->snapshot.files, err) ||
        !git_check_content(arena, &git, restore->snapshot.files, err) ||
        !restore_repository(arena, restore, start, &settings, err) ||
        !settings_restore_personal(arena, restore, settings.commands, err))
        return false;
    if (restore->snapshot.is_start)
        make_folders(arena, restore->root, json_get(start, "files"));
    if (!ignored_restore(arena, restore, json_get(start, "ignored"), NULL, err) ||
        !set_all_attributes(arena, restore, &git, start, err))
        return false;
    if (restore->common)
        refresh_index(arena, git, own_folder(arena, restore), &settings);
    return fs_remove(git.store, err);
}

bool tree_restore_files(arena_t *arena, const char *folder, const char *digest, const char *root,
                        const str_list_t *names, err_t *err)
{
    git_t git = {.store = arena_printf(arena, "%s.store", root), .work = root};
    bool ok = git_make_store(arena, git.store, git_format_of(digest), fs_join(arena, folder, "snapshots/objects"),
                             STR(""), err) &&
              git_run(arena, &git, GIT_ARGS("read-tree", "--end-of-options", digest), STR_NONE, NULL, err);
    for (size_t i = 0; ok && i < names->count; i++) {
        const char *name = arena_cstr(arena, names->items[i]), *path = tree_path_inside(arena, root, name);
        ok = !path || tree_remove(path, err);
        /* This fails for a file that the snapshot lacks, which is then rightly gone. */
        git_run(arena, &git, GIT_ARGS("checkout-index", "--force", "--quiet", "--", name), STR_NONE, NULL, &(err_t){0});
    }
    return fs_remove(git.store, ok ? err : &(err_t){0}) && ok;
}

bool tree_unlink_worktree(arena_t *arena, const char *root, err_t *err)
{
    const char *common = arena_printf(arena, "%s.git", root), *link = fs_join(arena, root, ".git");
    str_list_t names = {0};
    str_t text;
    if (!tree_is_real_folder(common))
        return true;
    if (!fs_read(arena, link, 8192, &text, err))
        return false;
    const char *own = arena_cstr(arena, str_trim(str_slice(text, strlen("gitdir: "), text.len)));
    bool ok = fs_list(arena, own, &names, err);
    /* The worktree's HEAD and index take the place of the main one's. Its refs and logs are only additions. Git never
     * puts a `config` there, so that one would be a stranger's, in place of the settings that have been sifted. */
    for (size_t i = 0; ok && i < names.count; i++) {
        const char *name = names.items[i].ptr, *to = fs_join(arena, common, name);
        if (strcmp(name, "commondir") != 0 && strcmp(name, "gitdir") != 0 && strcmp(name, "config") != 0 &&
            !tree_is_real_folder(to))
            ok = fs_remove(to, err) &&
                 (rename(fs_join(arena, own, name), to) == 0 || err_errno(err, "cannot make %s", to));
    }
    return ok && tree_remove(fs_join(arena, common, "worktrees"), err) && fs_remove(link, err) &&
           (rename(common, link) == 0 || err_errno(err, "cannot make %s", link)) &&
           git_run(arena, &(git_t){.store = link}, GIT_ARGS("config", "core.bare", "false"), STR_NONE, NULL, err);
}

static bool remove_inner_repositories(const char *root, err_t *err)
{
    FTS *walk = tree_walk(root);
    bool ok = walk || err_errno(err, "cannot read %s", root);
    for (FTSENT *entry; ok && (entry = fts_read(walk));) {
        if (entry->fts_level == 0 || entry->fts_info == FTS_DP || strcmp(entry->fts_name, ".git") != 0)
            continue;
        fts_set(walk, entry, FTS_SKIP);
        ok = entry->fts_level == 1 || tree_remove(entry->fts_path, err);
    }
    if (walk)
        fts_close(walk);
    return ok;
}

bool tree_remove_hooks(arena_t *arena, const char *root, err_t *err)
{
    const char *own = fs_join(arena, root, ".git"), *config = fs_join(arena, own, "config");
    if (!remove_inner_repositories(root, err))
        return false;
    if (!tree_is_real_folder(own))
        return true;
    /* Git fails to unset a key that is not there, so the key is set first. */
    return tree_remove(fs_join(arena, own, "hooks"), err) && tree_remove(fs_join(arena, own, "modules"), err) &&
           tree_remove(fs_join(arena, own, "worktrees"), err) &&
           git_run(arena, &(git_t){0}, GIT_ARGS("config", "--file", config, "--add", "core.hooksPath", "none"),
                   STR_NONE, NULL, err) &&
           git_run(arena, &(git_t){0}, GIT_ARGS("config", "--file", config, "--unset-all", "core.hooksPath"), STR_NONE,
                   NULL, err);
}

/* Settings are written only if the recording changed them, so that those which the live agent made can stay. */
static bool advance_repository(arena_t *arena, const tree_t *live, const tree_restore_t *restore, const git_t *git,
                               tree_notes_t *notes, err_t *err)
{
    const char *state = restore->snapshot.git, *usual = fs_join(arena, live->root, ".git");
    const char *common = notes->common ? notes->common : usual, *config = fs_join(arena, common, "config");
    settings_t wanted, present;
    if (!state || (notes->restored && strcmp(notes->restored, state) == 0))
        return true;
    notes->restored = state;
    if (!*state)
        return !fs_exists(fs_join(arena, usual, "HEAD")) || tree_remove(usual, err);
    if (!((tree_is_real_folder(common) || (fs_remove(common, err) && fs_make_folder(common, err))) &&
          history_restore(arena, restore->folder, state, common, fs_join(arena, live->folder, "history"), &wanted,
                          err) &&
          settings_of_file(arena, config, false, &present, err)))
        return false;
    const char *own = notes->own && strcmp(notes->own, common) != 0
                          ? tree_path_inside(arena, common, notes->own + strlen(common) + 1)
                          : common;
    if (own)
        refresh_index(arena, *git, own, &wanted);
    return (fs_exists(config) && str_eq(wanted.plain, present.plain)) ||
           settings_write(arena, config, git_format_of(state), (settings_t){wanted.plain, present.commands}, err);
}

static bool advance_copy(arena_t *arena, const tree_t *live, tree_restore_t *restore, const git_t *git,
                         tree_notes_t *notes, err_t *err)
{
    str_list_t present = {0};
    restore->sources = notes->sources;
    restore->skip = notes->skip;
    if (!ignored_list_tops(arena, git, &present, err) || !ignored_restore(arena, restore, NULL, &present, err))
        return false;
    set_later_attributes(arena, restore);
    return advance_repository(arena, live, restore, git, notes, err) && notes_write(arena, live->folder, notes, err);
}

bool tree_advance(arena_t *arena, const tree_t *live, const char *tape, size_t step, err_t *err)
{
    tree_restore_t restore = {.folder = fs_join(arena, fs_parent(arena, tape), TREE_FOLDER), .root = live->root};
    git_t git = {.store = fs_join(arena, live->folder, "advancing"), .work = live->root};
    tree_notes_t notes;
    bool ok = tree_find_snapshot(arena, tape, step, &restore.snapshot, err) && tree_snapshot(arena, live, err) &&
              notes_read(arena, live->folder, &notes, err) && open_store(arena, &restore, &git, err) &&
              git_copy_index(arena, git_snapshots(arena, live->folder, NULL).store, git.store, err) &&
              git_check_out(arena, &git, restore.snapshot.files, err) &&
              (!notes.is_copy || advance_copy(arena, live, &restore, &git, &notes, err));
    return fs_remove(git.store, ok ? err : &(err_t){0}) && ok;
}
