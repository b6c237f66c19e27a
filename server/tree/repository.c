#include "tree/repository.h"

#include "base/buf.h"
#include "base/fs.h"
#include "tree/copy.h"
#include "tree/git.h"
#include "tree/tree.h"

#include <fnmatch.h>
#include <stdlib.h>
#include <sys/stat.h>

#define MAX_EXCLUDE_BYTES ((size_t)4 << 20)
#define COPIED_HISTORY_BYTES ((uint64_t)256 << 20) /* a larger one on another file system is only pointed to */

/* What changes the output of everyday commands, and holds no credential. */
static const char *const kept_settings[] = {
    "branch.*.merge",     "branch.*.remote", "branch.sort",          "color.*",
    "core.abbrev",        "core.autocrlf",   "core.filemode",        "core.hookspath",
    "core.ignorecase",    "core.quotepath",  "core.sparsecheckout*", "diff.algorithm",
    "diff.context",       "diff.*prefix",    "diff.renames",         "format.pretty",
    "init.defaultbranch", "log.*",           "merge.conflictstyle",  "remote.*.fetch",
    "remote.*.url",       "status.*",        "submodule.*active",    "submodule.*.url",
    "user.email",         "user.name"};

typedef struct {
    const char *own, *common; /* they differ in a linked worktree */
    const char *format;
    bool is_submodule;
} git_folder_t;

const char *tree_find_root(arena_t *arena, const char *cwd)
{
    err_t ignored;
    const char *top = git_line(arena, &(git_t){.work = cwd}, GIT_ARGS("rev-parse", "--show-toplevel"), &ignored);
    return top && *top && tree_is_within(cwd, top) ? top : cwd;
}

static void add_quoted(buf_t *out, str_t text)
{
    buf_add_char(out, '"');
    for (size_t i = 0; i < text.len; i++) {
        if (text.ptr[i] == '"' || text.ptr[i] == '\\')
            buf_add_char(out, '\\');
        buf_add(out, text.ptr[i] == '\n' ? STR(" ") : str_slice(text, i, i + 1));
    }
    buf_add_char(out, '"');
}

static void add_setting(buf_t *out, const git_folder_t *folder, const char *key, str_t value)
{
    const char *first = strchr(key, '.'), *last = strrchr(key, '.');
    bool kept = folder->is_submodule && strcmp(key, "core.worktree") == 0;
    for (size_t i = 0; i < COUNT_OF(kept_settings); i++)
        kept |= fnmatch(kept_settings[i], key, 0) == 0;
    if (!kept || (str_starts(value, STR("http")) && str_contains(value, STR("@"))))
        return;
    buf_printf(out, "[%.*s", (int)(first - key), key);
    if (last > first) {
        buf_add_char(out, ' ');
        add_quoted(out, (str_t){first + 1, (size_t)(last - first - 1)});
    }
    buf_printf(out, "]\n\t%s = ", last + 1);
    add_quoted(out, value);
    buf_add_char(out, '\n');
}

static bool keep_settings(arena_t *arena, const git_folder_t *folder, const char *to, err_t *err)
{
    str_list_t settings = {0};
    buf_t config = {0};
    /* Run from outside: git will not start in a submodule's folder whose files are gone. */
    if (!git_names(arena, &(git_t){.work = folder->is_submodule ? NULL : folder->own},
                   folder->is_submodule ? GIT_ARGS("config", "--list", "-z", "--show-scope", "--file",
                                                   fs_join(arena, folder->own, "config"))
                                        : GIT_ARGS("--git-dir=.", "config", "--list", "-z", "--show-scope"),
                   &settings, err))
        return false;
    if (strcmp(folder->format, "sha1") != 0)
        buf_printf(&config, "[core]\n\trepositoryformatversion = 1\n[extensions]\n\tobjectformat = %s\n",
                   folder->format);
    for (size_t i = 0; i + 1 < settings.count; i += 2) {
        str_t setting = settings.items[i + 1];
        size_t end = str_find(setting, STR("\n"));
        bool ours = !folder->is_submodule && str_is(settings.items[i], "command");
        if (end != STR_NOT_FOUND && !ours)
            add_setting(&config, folder, arena_cstr(arena, str_slice(setting, 0, end)),
                        str_slice(setting, end + 1, setting.len));
    }
    return fs_write(fs_join(arena, to, "config"), buf_finish(&config, arena), 0, err);
}

/* Objects never change, so hard links keep them at no cost, whatever the user later prunes. */
static bool keep_objects(arena_t *arena, const char *common, const char *to, err_t *err)
{
    const char *objects = fs_join(arena, common, "objects"), *info = fs_join(arena, to, "objects/info");
    struct stat theirs, ours;
    bool same_disk = stat(objects, &theirs) == 0 && stat(to, &ours) == 0 && theirs.st_dev == ours.st_dev;
    if (same_disk || !tree_is_larger(objects, COPIED_HISTORY_BYTES))
        return tree_copy(objects, fs_join(arena, to, "objects"), (tree_copy_t){.link = true}, err);
    return fs_make_folder(info, err) && fs_write(fs_join(arena, info, "alternates"), str_of(objects), 0, err);
}

static bool keep_files(arena_t *arena, const char *from, const char *to, const char *const *patterns, err_t *err)
{
    str_list_t names = {0};
    bool ok = fs_list(arena, from, &names, err);
    for (size_t i = 0; ok && i < names.count; i++) {
        const char *name = names.items[i].ptr;
        for (const char *const *pattern = patterns; ok && *pattern; pattern++)
            ok = fnmatch(*pattern, name, 0) != 0 ||
                 tree_copy(fs_join(arena, from, name), fs_join(arena, to, name), (tree_copy_t){0}, err);
    }
    return ok;
}

static bool keep_submodules(arena_t *arena, const char *from, const char *format, const char *to, err_t *err);

static bool keep_git_folder(arena_t *arena, const git_folder_t *folder, const char *to, err_t *err)
{
    bool linked = strcmp(folder->own, folder->common) != 0;
    return fs_make_folder(fs_join(arena, to, "refs"), err) && keep_objects(arena, folder->common, to, err) &&
           keep_files(arena, folder->common, to, GIT_ARGS("refs", "packed-refs", "shallow", "info", "logs", "hooks"),
                      err) &&
           keep_files(arena, folder->own, to, GIT_ARGS("*HEAD", "MERGE_*", "index", "sharedindex.*", "rebase-*"),
                      err) &&
           (!linked || keep_files(arena, folder->own, to, GIT_ARGS("logs", "info"), err)) &&
           keep_settings(arena, folder, to, err) &&
           keep_submodules(arena, fs_join(arena, folder->own, "modules"), folder->format, fs_join(arena, to, "modules"),
                           err);
}

/* Without these, `git status` fails in the copy. A submodule's name may have slashes. */
static bool keep_submodules(arena_t *arena, const char *from, const char *format, const char *to, err_t *err)
{
    str_list_t names = {0};
    struct stat file;
    if (lstat(from, &file) != 0 || !S_ISDIR(file.st_mode))
        return true;
    if (fs_exists(fs_join(arena, from, "HEAD")) && fs_exists(fs_join(arena, from, "config")))
        return keep_git_folder(arena, &(git_folder_t){from, from, format, true}, to, err);
    bool ok = fs_list(arena, from, &names, err);
    for (size_t i = 0; ok && i < names.count; i++)
        ok = keep_submodules(arena, fs_join(arena, from, names.items[i].ptr), format,
                             fs_join(arena, to, names.items[i].ptr), err);
    return ok;
}

static const char *personal_excludes(arena_t *arena, const char *root)
{
    err_t unset;
    const char *named =
        git_line(arena, &(git_t){.work = root}, GIT_ARGS("config", "--path", "core.excludesFile"), &unset);
    const char *config = getenv("XDG_CONFIG_HOME"), *home = getenv("HOME");
    if (named)
        return *named == '/' ? named : fs_join(arena, root, named);
    if (config && *config)
        return fs_join(arena, config, "git/ignore");
    return home ? fs_join(arena, home, ".config/git/ignore") : NULL;
}

/* A replay has another home folder, so what the user ignores everywhere joins what the repository ignores. */
static bool keep_excludes(arena_t *arena, const char *root, const char *to, str_t *excludes, err_t *err)
{
    const char *path = fs_join(arena, to, "info/exclude"), *personal = personal_excludes(arena, root);
    str_t everywhere;
    err_t unread; /* git, too, goes on without it */
    if (fs_exists(path) && !fs_read(arena, path, MAX_EXCLUDE_BYTES, excludes, err))
        return false;
    if (!personal || !fs_read(arena, personal, MAX_EXCLUDE_BYTES, &everywhere, &unread))
        return true;
    *excludes = str_of(arena_printf(arena, "%.*s\n%.*s", STR_FMT(everywhere), STR_FMT(str_skip_bom(*excludes))));
    return fs_make_folder(fs_parent(arena, path), err) && fs_write(path, *excludes, 0, err);
}

bool tree_keep_repository(arena_t *arena, const char *root, const char *to, tree_repository_t *repository, err_t *err)
{
    git_t git = {.work = root};
    *repository = (tree_repository_t){.format = "sha1", .excludes = STR("")};
    const char *own = fs_exists(fs_join(arena, root, ".git"))
                          ? git_line(arena, &git, GIT_ARGS("rev-parse", "--absolute-git-dir"), err)
                          : NULL;
    if (!own)
        return true;
    const char *common =
        git_line(arena, &git, GIT_ARGS("rev-parse", "--path-format=absolute", "--git-common-dir"), err);
    repository->found = true;
    repository->format = git_line(arena, &git, GIT_ARGS("rev-parse", "--show-object-format"), err);
    return common && repository->format &&
           keep_git_folder(arena, &(git_folder_t){own, common, repository->format, false}, to, err) &&
           keep_excludes(arena, root, to, &repository->excludes, err) &&
           git_names(arena, &git, GIT_ARGS("ls-files", "-z", "--cached", "--ignored", "--exclude-standard"),
                     &repository->tracked, err);
}
